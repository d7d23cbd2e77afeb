#pragma once

#include <algorithm>

#include "context.hpp"

namespace pulld::scheduler {

// The operator's cap on background pulls. pulld cannot slow a download, so the cap holds as an
// average: the pulls run ahead of it, and then wait until it has caught up.
class BandwidthCap {
 public:
  void charge(const Context& context, Bytes bytes) {
    const auto rate = static_cast<double>(context.policy.background_rate);
    if (rate > 0) ready_at_ = std::max(ready_at_, context.now) + time_for(bytes, rate);
  }

  // Keeps the bytes that are owed when the cap changes.
  void reconfigure(const Context& context) {
    const double owed = to_seconds(ready_at_ - context.now) * static_cast<double>(rate_);
    rate_ = context.policy.background_rate;
    ready_at_ = {};
    if (owed > 0) charge(context, static_cast<Bytes>(owed));
  }

  [[nodiscard]] Instant ready_at() const { return ready_at_; }

 private:
  Bytes rate_ = 0;
  Instant ready_at_{};
};

}  // namespace pulld::scheduler
