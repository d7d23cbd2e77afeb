#include "simulation/scenarios/named.hpp"

#include <stdexcept>
#include <string>

#include "simulation/scenarios/races.hpp"

namespace pulld::simulation {

Scenario named(std::string_view name, Runtime runtime) {
  for (const auto& cases : {registry_scenarios(), load_scenarios()}) {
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
