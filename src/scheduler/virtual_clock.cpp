#include "virtual_clock.hpp"

#include <algorithm>

namespace pulld::scheduler {
namespace {

// Sums of weights are not exact.
constexpr double no_weight = 1e-6;

}  // namespace

void VirtualClock::join(double weight, std::optional<double> finish) {
  if (finish && *finish <= now_) return;
  if (finish) finishes_.emplace(*finish, weight);
  weight_ += weight;
}

void VirtualClock::leave(double weight, std::optional<double> finish) {
  if (finish) {
    const auto [first, last] = finishes_.equal_range(*finish);
    const auto member =
        std::find_if(first, last, [weight](const auto& entry) { return entry.second == weight; });
    if (member == last) return;
    finishes_.erase(member);
  }
  weight_ -= weight;
}

void VirtualClock::advance(double service) {
  while (!finishes_.empty()) {
    const auto [finish, weight] = *finishes_.begin();
    const double needed = (finish - now_) * weight_;
    if (needed > service) break;
    service -= needed;
    now_ = finish;
    weight_ -= weight;
    finishes_.erase(finishes_.begin());
  }
  now_ += service / (weight_ > no_weight ? weight_ : 1);
}

double VirtualClock::service_until(double finish) const {
  double service = 0;
  double at = now_;
  double weight = weight_;
  for (auto next = finishes_.begin(); next != finishes_.end() && next->first < finish; ++next) {
    service += (next->first - at) * weight;
    at = next->first;
    weight -= next->second;
  }
  return service + std::max(0.0, finish - at) * weight;
}

}  // namespace pulld::scheduler
