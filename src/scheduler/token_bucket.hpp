#pragma once

#include "pulld/base/units.hpp"
#include "pulld/scheduler/policy.hpp"

namespace pulld::scheduler {

// Starts full. Its whole state is the time at which it is full again, so nothing drifts.
class TokenBucket {
 public:
  TokenBucket() = default;
  explicit TokenBucket(RateLimit limit);

  // Keeps the tokens already spent, so that a reload grants no fresh burst.
  void reconfigure(Instant now, RateLimit limit);

  [[nodiscard]] Instant ready_at() const { return full_at_ - slack_; }
  // When a token can be taken that leaves half of the others.
  [[nodiscard]] Instant half_full_at() const { return full_at_ - slack_ / 2; }
  // Requires now >= ready_at().
  void take(Instant now);

  // The time one token takes to return; zero if unlimited.
  [[nodiscard]] Duration interval() const { return interval_; }

 private:
  Duration interval_{};
  Duration slack_{};  // What all tokens but one are worth.
  Instant full_at_{};
};

}  // namespace pulld::scheduler
