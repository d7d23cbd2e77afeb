#pragma once

#include "simulation/model/scenario.hpp"

namespace pulld::simulation {

// Promise 10. The longest that this pod may wait for its one image, however much the
// scenario's other namespaces and priorities ask for.
double fair_wait(const Scenario& scenario, const Pod& pod);

}  // namespace pulld::simulation
