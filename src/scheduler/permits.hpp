#pragma once

#include <optional>
#include <span>

#include "context.hpp"
#include "pull.hpp"

namespace pulld::scheduler {

// containerd 2.1+ shares a few download permits among all pulls, first come first served, and shows
// neither their number nor their holders. Both are inferred here, unless its configuration tells
// the number.
class Permits {
 public:
  // Forgets what was learnt, as the runtime may have restarted with another configuration.
  void reset(const Context& context);

  // Empty if downloads are not limited across pulls.
  [[nodiscard]] std::optional<int> count() const { return count_; }

  // Corrects the count after an inspection. `newcomer`, if any, is the latest pull to have
  // received a manifest or config since the inspection before, at `last_round`.
  void learn(const Context& context, Instant last_round, std::span<Pull* const> running,
             const Pull* newcomer);

  // Marks the layers that wait for a permit, and the pulls that hold none of those they asked for.
  // A layer that comes in parts gets its share of the connections.
  void assign(const Context& context, std::span<Pull* const> running) const;

 private:
  bool may_be_shared_ = false;
  std::optional<int> configured_;
  std::optional<int> count_;
};

// When the pull joined containerd's line for a permit that it still holds or waits for.
std::optional<Instant> first_request(const Pull& pull);

// Whether the runtime would have been asked for `one` before `other` if there were no pulld. Nobody
// has asked for a prefetch yet, so it counts as later than any pull that a caller waits for.
bool arrived_before(const Pull& one, const Pull& other);

}  // namespace pulld::scheduler
