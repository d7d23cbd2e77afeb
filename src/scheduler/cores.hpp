#pragma once

#include <algorithm>
#include <span>

#include "pulld/base/units.hpp"

// On a fast link the cores are the narrower path, and images that unpack side by side all finish
// last, just as downloads do.
namespace pulld::scheduler {

struct Pull;
struct State;

class Cores {
 public:
  // Decompressing and writing keep about two cores busy.
  void set_count(int count) { at_once_ = std::max(1, count / 2); }
  void learn(Bytes bytes, Duration took);

  // How many seconds before there are cores for it the pull would be ready to unpack, if it ran
  // now behind these running pulls; 0 if it need not wait.
  [[nodiscard]] double earliness(const State& state, const Pull& pull,
                                 std::span<const Pull* const> ahead) const;

 private:
  [[nodiscard]] double time_left(const Pull& pull) const;

  int at_once_ = 1;
  // Their ratio is the rate in compressed bytes. It starts near that of gzip on one core.
  double bytes_ = 50e6;
  double seconds_ = 0.5;
};

}  // namespace pulld::scheduler
