#include "pressure.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <string_view>

namespace pulld::runtime {
namespace {

double read_full_average(const std::string& path) {
  constexpr std::string_view prefix = "full avg10=";
  std::ifstream file{path};
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(prefix)) continue;
    double percent = 0;
    std::from_chars(line.data() + prefix.size(), line.data() + line.size(), percent);
    return percent > 0 ? std::min(percent / 100, 1.0) : 0;
  }
  return 0;
}

}  // namespace

double PressureGauge::read(Instant now) {
  if (!read_at_ || now - *read_at_ >= std::chrono::seconds{1}) {
    read_at_ = now;
    pressure_ = read_full_average(file_);
  }
  return pressure_;
}

}  // namespace pulld::runtime
