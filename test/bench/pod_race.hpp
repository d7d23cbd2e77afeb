#pragma once

#include <optional>
#include <vector>

#include "bench/pod_workloads.hpp"
#include "support/cluster/cluster.hpp"

namespace pulld::bench {

// Of one run. A wait is the seconds from a pod's creation until all its containers run.
struct PodOutcome {
  double mean_wait = 0;
  double last_pod = 0;     // From the start of the run.
  double urgent_wait = 0;  // Of the pod with a high PriorityClass, if there is one.
  double megabytes_sent = 0;
};

struct PodRace {
  PodWorkload workload;
  PodOutcome serial;
  // Not run for a single pod, whose images the kubelet pulls in turn whatever its settings.
  std::optional<PodOutcome> unlimited;
  PodOutcome pulld_alone;
  PodOutcome with_watch;
};

// Runs each workload on a fresh node for each setting, `runs` times, and keeps the run with the
// median wait. Reports each run on standard error, and throws if a pod never runs.
std::vector<PodRace> race_pods(const test::Cluster& cluster,
                               const std::vector<PodWorkload>& workloads, int runs);

}  // namespace pulld::bench
