#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "actions.hpp"
#include "estimates.hpp"
#include "table.hpp"

// The third stage. It changes nothing, and returns the next action or the reasons to wait.
namespace pulld::scheduler {

struct Plan {
  std::optional<Action> action;
  std::vector<std::pair<Pull*, Wait>> waits;  // Of the pulls that do not run, in order.
};

// Walks down the order. `admissions_resume_at` holds back the pulls that have never run.
[[nodiscard]] Plan plan(const Estimates& estimates, const Table& table,
                        std::span<const Ranked> order, Instant admissions_resume_at);

}  // namespace pulld::scheduler
