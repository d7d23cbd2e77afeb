#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/scheduler/tuning.hpp"

namespace pulld::scheduler {

// containerd writes a layer in steps of this size, and nothing in between is visible.
inline constexpr Bytes step_bytes = mebibyte;

// One connection carried these bytes in this time.
struct Segment {
  Instant from;
  Instant to;
  Bytes bytes;
  bool rough = false;       // A first or last step, whose time includes more than the transfer.
  bool inferred = false;    // It began with a permit, and may have got that sooner than it seemed.
  bool long_first = false;  // A first step that took long: on a slow path, or behind a cold cache.
};

// What some number of connections carried together.
struct Sample {
  double rate;  // Bytes a second, as everywhere in the scheduler.
  double streams;
  Duration length;
  bool rough = false;  // It may understate the rate.
  // Filled in by the caller.
  double pulls = 0;
  int registries = 1;
  bool borrowed = false;  // From another registry, until this one has a sample of its own.
};

// Turns the steps of many layers into throughput samples. Counting bytes per poll would be off by
// up to a step per layer, which with many layers or a slow link is more than the whole signal.
// So each step is spread over the time it took, and a period is reported only once every layer
// that is still moving has stepped past its end.
class Meter {
 public:
  void add(const Segment& segment);
  // Some layers were stopped, and the steps that they were on will never be told.
  void interrupt(Instant now) { interrupted_at_ = now; }

  // `open_since` has, for each layer being fetched, the time of its last step or of its start.
  std::optional<Sample> take(const Tuning& tuning, Instant now,
                             std::span<const Instant> open_since);

 private:
  std::vector<Segment> pending_;
  Instant reported_until_{};
  Instant interrupted_at_{};
};

}  // namespace pulld::scheduler
