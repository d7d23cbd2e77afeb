#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace pulld::simulation {

inline std::uint64_t from_environment(const char* name, std::uint64_t fallback) {
  const char* value = std::getenv(name);
  return value == nullptr ? fallback : std::stoull(value);
}

// The seeds of the largest family. The others take a share of this.
inline std::uint64_t seed_count() {
  return from_environment("PULLD_SEEDS", 10'000);
}

}  // namespace pulld::simulation
