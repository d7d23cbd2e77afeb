#include "cores.hpp"

#include <functional>
#include <vector>

#include "costs.hpp"

namespace pulld::scheduler {

void Cores::learn(Bytes bytes, Duration took) {
  if (bytes == 0) return;
  constexpr double kept = 0.8;
  bytes_ = kept * bytes_ + static_cast<double>(bytes);
  seconds_ = kept * seconds_ + to_seconds(took);
}

// Runs down with the clock, so an unpack that hangs holds nobody back for long.
double Cores::time_left(const Pull& pull) const {
  return static_cast<double>(pull.download.left_to_unpack()) * seconds_ / bytes_ -
         to_seconds(pull.download.unpacking_for());
}

double Cores::earliness(const State& state, const Pull& pull,
                        std::span<const Pull* const> ahead) const {
  if (!pull.download.sized() || std::ssize(ahead) < at_once_) return 0;
  const double own = time_left(pull) / weight(pull);
  std::vector<double> backlogs;
  for (const Pull* other : ahead) {
    const double left = time_left(*other);
    // The rank knows only of bytes to fetch, so a long unpack may be ahead of a short one.
    const bool longer =
        other->lead.priority == pull.lead.priority && left / weight(*other) > 2 * own;
    if (!longer && left > time_alone(state, *other)) backlogs.push_back(left);
  }
  if (std::ssize(backlogs) < at_once_) return 0;
  std::ranges::sort(backlogs, std::greater{});
  const double ready_in = time_alone(state, pull) + to_seconds(pull.registry->setup_time());
  return std::max(0.0, backlogs[at_once_ - 1] - ready_in);
}

}  // namespace pulld::scheduler
