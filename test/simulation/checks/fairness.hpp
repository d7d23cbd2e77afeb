#pragma once

#include "simulation/model/scenario.hpp"

namespace pulld::simulation {

// Promise 10. The longest that this pod may wait for its one image, however much another namespace
// asks for at that priority.
double fair_wait(const Scenario& scenario, const Pod& pod, scheduler::Priority rival);

}  // namespace pulld::simulation
