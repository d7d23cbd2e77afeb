#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pull.hpp"

namespace pulld::scheduler {

// The waiting pulls in the order in which they would run if there were no pulld. It is kept in
// every mode, so that a reload can switch to observing at any time.
class ArrivalLine {
 public:
  // In the order in which they are served.
  enum class Lane {
    no_pod,      // The kubelet's limits never applied to crictl and the like.
    next_login,  // The kubelet tries all of a pod's logins on one slot and one token.
    in_turn,
    delayed,  // It rests or backs off, which began before a reload or is pulld's own doing.
  };
  struct Entry {
    Lane lane;
    Pull* pull;
  };

  // Call after a change of the pull's place.
  void update(Instant now, Pull& pull);
  // The pull has failed. Its slot waits until then for the same pod to ask for the image again.
  void keep_slot(const Pull& pull, Instant until);
  void drop_expired_slots(Instant now);

  [[nodiscard]] std::vector<Entry> first(std::size_t count) const;
  [[nodiscard]] int kept_slots() const { return static_cast<int>(kept_until_.size()); }
  [[nodiscard]] std::optional<Instant> next_expiry() const;

 private:
  std::map<std::pair<Lane, PullId>, Pull*> line_;
  std::map<std::pair<std::string, std::string>, Instant> kept_until_;  // By pod and image.
};

}  // namespace pulld::scheduler
