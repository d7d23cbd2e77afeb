#pragma once

#include <span>
#include <vector>

#include "estimates.hpp"
#include "plan.hpp"
#include "pulld/scheduler/status.hpp"
#include "table.hpp"

// The verdicts and the plan, as people see them.
namespace pulld::scheduler {

// `plan` has a wait for each pull that is not in `running`.
std::vector<PullStatus> report_pulls(const Context& context, std::span<Pull* const> running,
                                     const Plan& plan);
Summary report_summary(const Estimates& estimates, const Table& table);

}  // namespace pulld::scheduler
