#pragma once

#include <cmath>

#include "pulld/base/units.hpp"
#include "pulld/scheduler/inputs.hpp"
#include "pulld/scheduler/policy.hpp"
#include "pulld/scheduler/tuning.hpp"

namespace pulld::scheduler {

// What every stage may read, and none of them changes.
struct Context {
  Instant now{};
  Policy policy;
  Tuning tuning;
  RuntimeState runtime;
};

inline Duration scaled(Duration duration, double factor) {
  return from_seconds(to_seconds(duration) * factor);
}

inline Duration doubled(Duration duration, int times) {
  return scaled(duration, std::ldexp(1, times));
}

inline Duration time_for(Bytes bytes, double rate) {
  return from_seconds(static_cast<double>(bytes) / rate);
}

}  // namespace pulld::scheduler
