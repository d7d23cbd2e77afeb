#include "simulation/scenarios/named.hpp"

#include <stdexcept>
#include <string>

#include "simulation/scenarios/races.hpp"

namespace pulld::simulation {

std::vector<std::string_view> scenario_names() {
  std::vector<std::string_view> names;
  for (const Race& race : races()) names.push_back(race.name);
  for (const auto& cases : {registry_cases(), load_cases()}) {
    for (const Named& each : cases) names.push_back(each.name);
  }
  return names;
}

Scenario named(std::string_view name, Runtime runtime) {
  for (const Race& race : races()) {
    if (race.name == name) return race.scenario(runtime);
  }
  for (const auto& cases : {registry_cases(), load_cases()}) {
    for (const Named& each : cases) {
      if (each.name != name) continue;
      Scenario scenario = small_node(adaptive_policy(), runtime);
      each.fill(scenario);
      add_common_base(scenario);
      return scenario;
    }
  }
  throw std::invalid_argument{"there is no scenario '" + std::string{name} + "'"};
}

}  // namespace pulld::simulation
