#pragma once

#include <map>
#include <span>
#include <string>

#include "pulld/scheduler/status.hpp"
#include "pulld/telemetry/history.hpp"

namespace pulld::engine {

// What a pod's owner is told about the pull that the pod waits for.
struct Report {
  enum class Reason { waiting, progress, stalled, retrying };

  std::string pod_namespace;
  std::string pod_name;
  Reason reason = Reason::waiting;
  std::string message;  // It names no pod or image of another namespace.

  bool operator==(const Report&) const = default;
};

// A shorter wait needs no explanation.
inline constexpr Duration report_after = std::chrono::seconds{5};

// By the pod's UID. `pulls` is the scheduler's status, in its order.
std::map<std::string, Report> compose_reports(std::span<const scheduler::PullStatus> pulls,
                                              const telemetry::History& history);

}  // namespace pulld::engine
