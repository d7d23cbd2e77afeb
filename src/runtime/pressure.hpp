#pragma once

#include <optional>
#include <string>
#include <utility>

#include "pulld/base/units.hpp"

namespace pulld::runtime {

// The node's I/O pressure, from a file in the format of /proc/pressure/io.
class PressureGauge {
 public:
  explicit PressureGauge(std::string file) : file_{std::move(file)} {}

  // "full avg10" from 0 to 1, or 0 if the kernel does not say. Reads at most once a second.
  double read(Instant now);

 private:
  std::string file_;
  std::optional<Instant> read_at_;
  double pressure_ = 0;
};

}  // namespace pulld::runtime
