#pragma once

#include <optional>

#include "actions.hpp"
#include "estimates.hpp"
#include "table.hpp"

// The planner's first part: what to do about running pulls that are stuck or slow.
namespace pulld::scheduler {

struct StallPlan {
  std::optional<Action> action;
  std::optional<Instant> wake_at;  // A reconnect waits for a token.
};

[[nodiscard]] StallPlan plan_for_stalls(const Estimates& estimates, const Table& table);

// The token that a new attempt of this pull has to wait for, if any.
[[nodiscard]] std::optional<Wait> token_wait(Instant now, const Table& table, const Pull& pull);

}  // namespace pulld::scheduler
