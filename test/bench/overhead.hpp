#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pulld/base/units.hpp"

namespace pulld::bench {

// How much is measured.
struct Effort {
  int callers = 2'500;
  int calls = 3'000;  // In a row, each way.
  int calls_after_idleness = 15;
  Duration idle_watch = std::chrono::seconds{6};
  int pods = 250;
  Duration idle_node = std::chrono::seconds{15};
};

// Enough to exercise the benchmark, and useless as a measurement.
inline constexpr Effort least_effort{.callers = 50,
                                     .calls = 20,
                                     .calls_after_idleness = 1,
                                     .idle_watch = std::chrono::milliseconds{200},
                                     .pods = 12,
                                     .idle_node = std::chrono::milliseconds{200}};

struct Figure {
  std::string name;
  double value = 0;
  int decimals = 0;
  std::string unit;
  std::optional<double> at_most;
  std::string detail;

  [[nodiscard]] bool missed() const { return at_most && !(value <= *at_most); }
};

// What pulld costs: latency, memory, wake-ups and CPU time. Needs test::isolate().
std::vector<Figure> measure_overhead(const Effort& effort);

}  // namespace pulld::bench
