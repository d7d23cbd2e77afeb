#pragma once

#include <string>
#include <string_view>

#include "pulld/scheduler/events.hpp"

namespace pulld::telemetry {

// Logs one step of a pull. Every line carries the pull's id and image.
void log_event(const scheduler::Event& event);

// "namespace/name", or empty if the caller named no pod.
std::string pod_label(std::string_view pod_namespace, std::string_view pod_name);

}  // namespace pulld::telemetry
