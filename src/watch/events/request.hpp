#pragma once

#include <chrono>
#include <string>

#include "../api/api.hpp"
#include "pacer.hpp"

namespace pulld::watch {

// The POST or PATCH of a core/v1 Event. Its name follows from the pod and the reason, so a
// pulld-watch that has restarted finds it again.
ApiRequest event_request(const EventWrite& write, const std::string& node_name,
                         std::chrono::system_clock::time_point reported);

}  // namespace pulld::watch
