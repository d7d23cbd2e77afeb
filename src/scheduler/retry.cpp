#include "retry.hpp"

#include <algorithm>
#include <cmath>

namespace pulld::scheduler {
namespace {

Duration back_off(int failures, int most_doublings, double jitter) {
  const Duration ceiling =
      doubled(std::chrono::milliseconds{500}, std::min(failures, most_doublings));
  return from_seconds(to_seconds(ceiling) * (1 + jitter) / 2);
}

}  // namespace

Duration doubled(Duration base, int times) {
  return from_seconds(std::ldexp(to_seconds(base), times));
}

std::optional<Duration> Retry::after_failure(Instant now, double jitter) {
  if (failures_ == 0) give_up_at_ = now + window;
  if (now >= give_up_at_) return std::nullopt;
  return std::min(back_off(failures_++, 4, jitter), give_up_at_ - now);
}

void Cooldown::after_failure(Instant now, bool throttled, double jitter) {
  // Attempts that were already under way say nothing new.
  if (now < until_) return;
  until_ = now + back_off(throttled ? ++strikes_ : 0, 3, jitter);
}

}  // namespace pulld::scheduler
