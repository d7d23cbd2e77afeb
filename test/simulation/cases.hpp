#pragma once

#include <string_view>

#include "simulation/model/world.hpp"
#include "simulation/scenarios/named.hpp"
#include "support/catch.hpp"

namespace pulld::simulation {

// Makes the test run once on containerd 1 and once on containerd 2.
inline Scenario on_each_containerd(std::string_view name) {
  const int version = GENERATE(1, 2);
  UNSCOPED_INFO("replay with: simulate run " << name << " " << version);
  return named(name, version == 1 ? Runtime::containerd_1 : Runtime::containerd_2);
}

}  // namespace pulld::simulation
