#include "simulation/cases/play.hpp"

#include <algorithm>
#include <cmath>

#include "simulation/scenarios/named.hpp"

namespace pulld::simulation {

Runtime Play::each_containerd() {
  return each("runtime", {Runtime::containerd_1, Runtime::containerd_2});
}

scheduler::Policy Play::each_mode(std::initializer_list<std::string_view> modes) {
  const std::string_view mode = each("mode", modes);
  if (mode == "auto") return adaptive_policy();
  if (mode == "unlimited") return fixed_policy(std::nullopt);
  return fixed_policy(std::stoi(std::string{mode}));
}

Scenario Play::scenario(std::string_view name) {
  return named(name.empty() ? name_ : name, each_containerd());
}

Result Play::run(const Scenario& scenario) const {
  return simulate(scenario, hooks_);
}

void Play::expect(std::string_view what, bool met) {
  findings_.push_back({met, std::string{what}});
}

void Play::at_most(std::string_view what, double value, double bound) {
  expect(fmt::format("{}: {:.5g}, at most {:.5g}", what, value, bound), value <= bound);
}

void Play::at_least(std::string_view what, double value, double bound) {
  expect(fmt::format("{}: {:.5g}, at least {:.5g}", what, value, bound), value >= bound);
}

void Play::close_to(std::string_view what, double value, double target, double margin) {
  expect(fmt::format("{}: {:.5g}, within {:.5g} of {:.5g}", what, value, margin, target),
         std::abs(value - target) <= margin);
}

bool Play::passed() const {
  return !findings_.empty() && std::ranges::all_of(findings_, &Finding::met);
}

}  // namespace pulld::simulation
