#pragma once

#include <string_view>

#include "pulld/scheduler/events.hpp"
#include "pulld/scheduler/status.hpp"

// The one spelling of each value, for metric labels, log fields and JSON.
namespace pulld::scheduler {

std::string_view name(Priority priority);
std::string_view name(RetryCause cause);
std::string_view name(PauseReason reason);
std::string_view name(PullResult result);
std::string_view name(PullState state);
std::string_view name(WaitReason reason);

}  // namespace pulld::scheduler
