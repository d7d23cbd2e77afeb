#include "virtual_clock.hpp"

#include <algorithm>
#include <cmath>

namespace pulld::scheduler {
namespace {

// Sums of weights need not be exact.
constexpr double no_weight = 1e-6;

}  // namespace

void VirtualClock::change(double at, double weight) {
  if (at <= now_) {
    weight_ += weight;
    return;
  }
  changes_[at] += weight;
  if (std::abs(changes_[at]) < no_weight) changes_.erase(at);
}

void VirtualClock::advance(double service) {
  while (!changes_.empty()) {
    const auto [at, weight] = *changes_.begin();
    const double needed = (at - now_) * weight_;
    if (needed > service) break;
    service -= needed;
    now_ = at;
    weight_ += weight;
    changes_.erase(changes_.begin());
  }
  now_ += service / (weight_ > no_weight ? weight_ : 1);
}

}  // namespace pulld::scheduler
