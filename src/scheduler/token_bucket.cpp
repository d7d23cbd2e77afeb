#include "token_bucket.hpp"

#include <algorithm>
#include <cassert>

namespace pulld::scheduler {

TokenBucket::TokenBucket(RateLimit limit) {
  if (limit.qps <= 0) return;
  interval_ = from_seconds(1 / limit.qps);
  slack_ = std::min(from_seconds((limit.burst - 1) / limit.qps), from_seconds(1e12) - interval_);
}

void TokenBucket::reconfigure(Instant now, RateLimit limit) {
  const double spent = full_at_ > now ? to_seconds(full_at_ - now) / to_seconds(interval_) : 0;
  *this = TokenBucket{limit};
  full_at_ = now + std::min(from_seconds(spent * to_seconds(interval_)), slack_ + interval_);
}

void TokenBucket::take(Instant now) {
  assert(now >= ready_at());
  full_at_ = std::max(full_at_, now) + interval_;
}

}  // namespace pulld::scheduler
