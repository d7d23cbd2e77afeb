#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "containerd.hpp"
#include "leases.hpp"
#include "pressure.hpp"
#include "pulld/runtime/runtime.hpp"
#include "tracker.hpp"

namespace pulld::runtime {

// Asks containerd what each pull's tracker needs to know, one round at a time.
class Inspector {
 public:
  Inspector(Client& client, const Leases& leases, std::string pressure_file);

  void inspect(const std::vector<scheduler::PullId>& pulls, Runtime::Inspected done);
  void forget(scheduler::PullId pull);
  // What the last runtime showed says nothing of this one.
  void runtime_changed(const Backend& backend);

 private:
  struct Watched {
    Tracker tracker;
    std::optional<Instant> measure_at;  // Set while a layer is being unpacked.
    bool measuring = false;
  };

  struct Look {
    scheduler::PullId pull{};
    std::shared_ptr<Watched> watched;  // Null if there is no lease to look at.
    Holdings holdings;
    bool failed = false;
  };

  struct Round {
    std::vector<Look> looks;
    Runtime::Inspected done;
    rpc::Deadline deadline;
    std::shared_ptr<const Ingests> ingests;
    std::size_t calls = 0;  // Still unanswered.
  };

  void list();
  void see();
  void follow_up();
  void ask(Look& look);
  void finish();
  // Goes on with `next` when the last outstanding call has been answered.
  void answered(void (Inspector::*next)());

  void check_attribution();
  void measure_unpacking(const std::shared_ptr<Watched>& watched, Instant now);

  Client& client_;
  Containerd containerd_{client_};
  const Leases& leases_;
  PressureGauge pressure_;
  std::unordered_map<scheduler::PullId, std::shared_ptr<Watched>> watched_;
  std::deque<Round> rounds_;  // The first is running.

  // That CRI honours our lease is no documented feature, so a new version has to show it. Another
  // program's download can raise a false doubt, which lasts until a lease of ours holds something.
  enum class Attribution { untested, works, doubtful };
  Attribution attribution_ = Attribution::untested;
  std::shared_ptr<const Ingests> earlier_ingests_;
};

}  // namespace pulld::runtime
