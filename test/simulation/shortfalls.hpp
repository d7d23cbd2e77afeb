#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "simulation/checks/score.hpp"
#include "support/catch.hpp"

namespace pulld::simulation {

// A bound that the scheduler is known to exceed on some seeds, as docs/scheduling.md states. These
// figures are what it reaches today, so they may be lowered and never raised.
struct Shortfall {
  std::vector<std::string> promises;
  double share_of_seeds;
  std::string figure;  // Its value is 1 at the bound.
  double worst;
};

// Every other promise has to hold on every seed.
inline void check_promises(Score scored, std::uint64_t seeds,
                           const std::vector<Shortfall>& shortfalls) {
  // A short run has too few seeds to show a share.
  const auto population = static_cast<double>(std::max<std::uint64_t>(seeds, 1000));
  for (const auto& [promises, share_of_seeds, figure, worst] : shortfalls) {
    CAPTURE(promises);
    double broken = 0;
    for (const std::string& promise : promises) {
      broken += static_cast<double>(scored.broken[promise].size());
      scored.broken.erase(promise);
    }
    CHECK(broken <= share_of_seeds * population);
    CHECK(scored.figures.at(figure).at(1).value <= worst);
  }
  CHECK(scored.broken.empty());
}

}  // namespace pulld::simulation
