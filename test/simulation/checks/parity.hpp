#pragma once

#include <set>
#include <string>

#include "simulation/model/result.hpp"
#include "simulation/model/scenario.hpp"

namespace pulld::simulation {

// Promise 8. Each figure is what pulld took as a share of what it may take, so 1 is the bound.
struct Parity {
  double time = 0;  // Of the worst pod.
  std::size_t worst_pod = 0;
  double bytes = 0;
  double requests = 0;
  std::set<std::string> broken;
};

// Compares a run through pulld with one that sent the same pods straight to the runtime, with no
// limit. Waiting for the operator's limits, a higher priority or another namespace is not counted,
// so time is compared only where the pods are peers and there are slots for all of them.
Parity compare_with_runtime_alone(const Scenario& scenario, const Result& alone,
                                  const Result& ours);

}  // namespace pulld::simulation
