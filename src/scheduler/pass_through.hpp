#pragma once

#include <cstddef>

#include "plan.hpp"

// Observe-only mode. Its planner takes the place of all the others, and only ever starts pulls.
namespace pulld::scheduler {

// The policy without what the kubelet does not have, if it says to observe only.
[[nodiscard]] Policy in_force(Policy policy);

// Starts the first pull in line, or says why the first `count` pulls wait.
[[nodiscard]] Plan plan_pass_through(const Context& context, const Table& table, std::size_t count,
                                     Instant admissions_resume_at);

// Whether an attempt might have succeeded without pulld. Only such an attempt is retried.
// `last_drop` is when a pull last ended unfinished, and left its bytes to the runtime's collector.
[[nodiscard]] bool may_be_own_fault(const Context& context, const Pull& pull,
                                    const AttemptResult& result, Instant last_drop);

}  // namespace pulld::scheduler
