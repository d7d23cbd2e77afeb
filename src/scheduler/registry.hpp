#pragma once

#include <optional>

#include "capacity.hpp"
#include "meter.hpp"
#include "pulld/base/units.hpp"
#include "retry.hpp"
#include "token_bucket.hpp"

namespace pulld::scheduler {

inline constexpr Duration usual_setup = std::chrono::milliseconds{150};

enum class RangeSupport { unknown, honoured, doubted, ignored };

// One registry's limits, and what pulls from it have taught.
struct Registry {
  TokenBucket bucket;
  std::optional<int> max_parallel;
  Cooldown cooldown;

  Meter meter;
  Capacity capacity;
  std::optional<Duration> setup;  // From an attempt's start to its first layer request.
  RangeSupport range = RangeSupport::unknown;
  bool limits_itself = false;  // It was last seen to be slower than the link allowed.

  int pulls = 0;
  int waiting = 0;  // Queued and not suspect.
  int slots = 0;    // Running pulls that have not stepped aside.
  int streams = 0;  // Layers being served at the last look.
  Instant last_used{};

  // Whether a resumed download is taken to start again from its first byte.
  [[nodiscard]] bool replays() const {
    return range == RangeSupport::doubted || range == RangeSupport::ignored;
  }
  // Setting up takes three requests, and containerd's own work.
  [[nodiscard]] Duration round_trip() const { return setup_time() / 4; }
  [[nodiscard]] Duration setup_time() const { return setup.value_or(usual_setup); }
};

}  // namespace pulld::scheduler
