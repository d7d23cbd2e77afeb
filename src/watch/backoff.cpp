#include "backoff.hpp"

#include <random>
#include <utility>

namespace pulld::watch {

Duration random_between(Duration least, Duration most) {
  static std::minstd_rand generator{std::random_device{}()};
  return Duration{std::uniform_int_distribution{least.count(), most.count()}(generator)};
}

Duration Backoff::next() {
  const Duration range = std::exchange(next_, std::min(2 * next_, longest_));
  return random_between(range / 2, range);
}

}  // namespace pulld::watch
