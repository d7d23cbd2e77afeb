#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "simulation/checks/score.hpp"

namespace pulld::simulation {

// All that the simulation knows of one build of the scheduler.
struct Scorecard {
  std::map<std::string_view, Score> families;
  // For each case, the variants that failed, and for each race, the targets that it missed.
  std::map<std::string, std::size_t> failed;
};

Scorecard scorecard(std::uint64_t seeds, const Hooks& hooks = {});

// The scheduler with one of its rules switched off.
struct Ablation {
  std::string_view name;
  Hooks hooks;
};

std::vector<Ablation> ablations();

// The heading of a Markdown table, and a row that also names what fails more than in `base`.
std::string scorecard_heading();
std::string scorecard_row(std::string_view name, const Scorecard& card, const Scorecard& base);

}  // namespace pulld::simulation
