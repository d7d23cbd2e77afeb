#pragma once

#include <functional>
#include <optional>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

#include "api.hpp"
#include "idle_leases.hpp"
#include "pulld/runtime/runtime.hpp"

namespace pulld::runtime {

// One containerd lease for each pull that has started. It keeps the pull's bytes across attempts,
// and its list of resources is how we see the pull's progress.
class Leases {
 public:
  enum class State { creating, held, failed };

  struct Lease {
    std::string id;
    WallTime created_at;
    State state = State::creating;
    int calls = 0;                     // To Create, still unanswered.
    std::optional<Disposal> disposal;  // Set once the pull is over.
  };

  using Ensured = std::function<void(const rpc::Status&, const std::string& id)>;

  Leases(boost::asio::io_context& io, Containerd& containerd, const Backend& backend,
         telemetry::Telemetry& telemetry);

  // Before every attempt, as the lease may have expired or been deleted since the last.
  void ensure(scheduler::PullId pull, const std::string& image, Ensured done);
  void release(scheduler::PullId pull, Disposal disposal);
  // After each reconnect. Takes over the leases that an earlier pulld left behind.
  void adopt();
  // The leases of pulls that have moved here in a hand-over. Each is left as it is for the next
  // pull of its image, or for claim() if it has an open attempt. One that none takes becomes idle.
  void inherit(const std::vector<PullLease>& leases);
  // Comes before the pull's first ensure().
  void claim(scheduler::PullId pull, const std::string& id);
  [[nodiscard]] std::vector<PullLease> in_use() const;
  // After a pull has filled the disk.
  void clean_up_disk();

  [[nodiscard]] IdleLeases& idle() { return idle_; }
  // Null if the pull never asked for one.
  [[nodiscard]] const Lease* find(scheduler::PullId pull) const;
  [[nodiscard]] std::vector<std::string> idle_of_same_image(const std::string& id) const {
    return idle_.of_same_image(id);
  }

 private:
  void retire_if_done(scheduler::PullId pull);
  void report();

  Containerd& containerd_;
  telemetry::Telemetry& telemetry_;
  std::mt19937_64 random_;
  std::unordered_map<scheduler::PullId, Lease> active_;
  IdleLeases idle_;
  Timer adoption_timer_;
  std::vector<PullLease> inherited_;
  Timer inheritance_timer_;
};

}  // namespace pulld::runtime
