#pragma once

#include "simulation/checks/score.hpp"

namespace pulld::simulation {

// Plays the scenario through a pulld that only observes, and again with the kubelet's own limit and
// no pulld. Every call has to end at the same time and in the same way, after the same traffic.
Verdict judge_sameness(const Scenario& scenario, const Hooks& hooks);

}  // namespace pulld::simulation
