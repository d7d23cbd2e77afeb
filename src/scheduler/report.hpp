#pragma once

#include <vector>

#include "pulld/scheduler/status.hpp"
#include "state.hpp"

namespace pulld::scheduler {

std::vector<PullStatus> report_pulls(State& state, Instant now);
Summary report_summary(const State& state, Instant now);

}  // namespace pulld::scheduler
