#pragma once

#include <span>
#include <vector>

#include "estimates.hpp"
#include "plan.hpp"
#include "pulld/scheduler/status.hpp"
#include "table.hpp"

// The verdicts and the plan, as people see them.
namespace pulld::scheduler {

// `order` has every pull, and `plan` was made from it.
std::vector<PullStatus> report_pulls(const Context& context, std::span<const Ranked> order,
                                     const Plan& plan);
Summary report_summary(const Estimates& estimates, const Table& table);

}  // namespace pulld::scheduler
