#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace pulld {

using Duration = std::chrono::steady_clock::duration;
using Instant = std::chrono::steady_clock::time_point;
using Bytes = std::int64_t;

inline constexpr Bytes kibibyte = 1024;
inline constexpr Bytes mebibyte = 1024 * kibibyte;
inline constexpr Bytes gibibyte = 1024 * mebibyte;

constexpr double to_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// Saturates at ten years, so that the result can be added to any Instant.
constexpr Duration from_seconds(double seconds) {
  constexpr double longest = 10 * 365 * 86400.0;
  return std::chrono::duration_cast<Duration>(
      std::chrono::duration<double>(seconds < longest ? std::max(seconds, -longest) : longest));
}

}  // namespace pulld
