#pragma once

#include <optional>

#include "pulld/base/units.hpp"

namespace pulld::scheduler {

// base, twice that, four times that and so on.
Duration doubled(Duration base, int times);

// The back-off of one run of transient errors.
class Retry {
 public:
  static constexpr Duration window = std::chrono::seconds{30};

  // The wait before the next attempt, or nothing once the errors have lasted the whole window.
  // `jitter` is uniform in [0, 1).
  std::optional<Duration> after_failure(Instant now, double jitter);

 private:
  int failures_ = 0;
  Instant give_up_at_{};
};

// Keeps all new attempts off a registry that has just failed one.
class Cooldown {
 public:
  // Only a 429 escalates: a 5xx may be one broken image, which must not hold up its neighbours.
  void after_failure(Instant now, bool throttled, double jitter);
  void after_success() { strikes_ = 0; }

  [[nodiscard]] Instant until() const { return until_; }

 private:
  int strikes_ = 0;
  Instant until_{};
};

}  // namespace pulld::scheduler
