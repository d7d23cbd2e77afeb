#include "simulation/cases/cases.hpp"

#include <stdexcept>

#include "simulation/checks/referee.hpp"

namespace pulld::simulation {

std::vector<Case> all_cases() {
  std::vector<Case> all;
  for (const auto& group :
       {parity_cases(), load_cases(), order_cases(), stall_cases(), inspection_cases(),
        crio_cases(), disk_cases(), pod_cases(), observing_cases()}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

Case find_case(std::string_view name) {
  for (const Case& each : all_cases()) {
    if (each.name == name) return each;
  }
  throw std::invalid_argument{fmt::format("there is no case '{}'", name)};
}

Play play(const Case& chosen, std::size_t variant, const Hooks& hooks) {
  Play played{chosen.name, variant, hooks};
  try {
    chosen.body(played);
  } catch (const BrokenPromise& broken) {
    played.expect(fmt::format("BROKEN: {}", broken.what()), false);
  }
  return played;
}

std::vector<std::string> failures(const Case& chosen, const Hooks& hooks) {
  std::vector<std::string> lines;
  for (std::size_t variant = 0, variants = 1; variant < variants; ++variant) {
    const Play played = play(chosen, variant, hooks);
    variants = played.variants();
    if (played.passed()) continue;
    std::string line =
        fmt::format("simulate case {} {} ({})", chosen.name, variant, played.choices());
    for (const Finding& finding : played.findings()) {
      if (!finding.met) line += " -- " + finding.text;
    }
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace pulld::simulation
