#pragma once

#include <string_view>
#include <vector>

#include "simulation/model/scenario.hpp"

// The fixed scenarios behind the named cases.
namespace pulld::simulation {

struct Named {
  std::string_view name;
  // It gets small_node() in auto mode. The pod that the case is about comes first, if there is one.
  void (*fill)(Scenario& scenario);
};

std::vector<Named> registry_scenarios();
std::vector<Named> load_scenarios();

// Throws std::invalid_argument.
Scenario named(std::string_view name, Runtime runtime);

}  // namespace pulld::simulation
