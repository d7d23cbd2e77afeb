#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <random>

namespace pulld::simulation {

// Random draws. It avoids the standard distributions, whose results differ between libraries.
class Dice {
 public:
  // Each stream of a seed gives its own draws, so that adding to one changes no other.
  explicit Dice(std::uint64_t seed, std::uint64_t stream = 0) : engine_{seed + (stream << 48U)} {}

  double uniform(double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(engine_() >> 11U), -53);
  }
  double log_uniform(double low, double high) { return low * std::pow(high / low, uniform(0, 1)); }
  int between(int low, int high) { return static_cast<int>(uniform(low, high + 1)); }
  bool chance(double probability) { return uniform(0, 1) < probability; }
  std::size_t index(std::size_t size) { return engine_() % size; }
  template <class Value>
  Value one_of(std::initializer_list<Value> values) {
    return values.begin()[index(values.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace pulld::simulation
