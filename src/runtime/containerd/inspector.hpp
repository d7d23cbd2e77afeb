#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "api.hpp"
#include "inspection.hpp"
#include "leases.hpp"
#include "progress_source.hpp"
#include "pulld/runtime/runtime.hpp"
#include "pulld/runtime/timer.hpp"

namespace pulld::runtime {

// Keeps a tracker for each pull, and inspects pulls in rounds that share one list of ingests.
class Inspector {
 public:
  using LastInspected = std::function<void(std::optional<scheduler::Progress>)>;

  Inspector(boost::asio::io_context& io, Containerd& containerd, const Leases& leases);

  // Comes before the pull's first attempt, which must wait for `ready`.
  void watch(scheduler::PullId pull, std::function<void()> ready);
  void forget(scheduler::PullId pull);
  // What the last runtime showed says nothing of this one.
  void runtime_changed(const Backend& backend);

  void inspect(const std::vector<scheduler::PullId>& pulls, ProgressSource::Inspected done);

  [[nodiscard]] bool can_inspect(scheduler::PullId pull) const;
  // This does not wait for a round. It needs can_inspect().
  void inspect_last(scheduler::PullId pull, AttemptState state, LastInspected done);

  [[nodiscard]] std::set<std::string> layer_digests(scheduler::PullId pull) const;
  void note_emptied(scheduler::PullId pull, const std::string& digest);

 private:
  struct Watched {
    std::shared_ptr<Tracker> tracker;
    std::shared_ptr<Inspection> latest;
    bool ending = false;                // `latest` is the last inspection of an attempt.
    std::optional<Instant> measure_at;  // Set while a layer is being unpacked.
    bool measuring = false;
  };

  struct Member {
    scheduler::PullId pull{};
    std::shared_ptr<Watched> watched;  // Null if the pull has no lease.
    std::shared_ptr<Inspection> inspection;
  };

  struct Round {
    std::vector<scheduler::PullId> pulls;
    ProgressSource::Inspected done;
    std::vector<Member> members;
    std::size_t unfinished = 0;
    std::shared_ptr<const Ingests> ingests;
  };

  void start_round();
  void member_finished(const std::shared_ptr<Round>& round);
  void finish_round();
  std::shared_ptr<Inspection> begin(Watched& watched, const std::string& lease, AttemptState state,
                                    rpc::Deadline deadline, std::function<void()> finished);

  void check_attribution(const Round& round);
  void measure_unpacking(const std::shared_ptr<Watched>& watched, Instant now);

  Containerd& containerd_;
  const Leases& leases_;
  std::unordered_map<scheduler::PullId, std::shared_ptr<Watched>> watched_;
  std::deque<std::shared_ptr<Round>> rounds_;  // The first is running.
  Timer round_timer_;

  // That CRI honours our lease is no documented feature, so a new version has to show it. Another
  // program's download can raise a false doubt, which lasts until a lease of ours holds something.
  enum class Attribution { untested, works, doubtful };
  Attribution attribution_ = Attribution::untested;
  std::shared_ptr<const Ingests> earlier_ingests_;
};

}  // namespace pulld::runtime
