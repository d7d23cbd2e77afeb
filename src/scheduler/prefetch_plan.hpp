#pragma once

#include <optional>

#include "actions.hpp"
#include "estimates.hpp"
#include "table.hpp"

// Keeps prefetches out of the way of the pulls that pods wait for.
namespace pulld::scheduler {

// Only a start shows a size, and a pod that waits is ranked by the sizes of all its images.
[[nodiscard]] bool is_worth_sizing(const Estimates& estimates, const Table& table,
                                   const Pull& prefetch);

// Where no pull can be paused, few prefetches run, and none starts beside another pod's download.
[[nodiscard]] bool could_not_give_way(const Estimates& estimates, const Table& table,
                                      const Pull& prefetch);

// The cheapest way to get a prefetch out of its slot.
[[nodiscard]] Action vacate_slot(const Estimates& estimates, const Table& table, Pull& prefetch);

}  // namespace pulld::scheduler
