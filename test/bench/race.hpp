#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/workloads.hpp"

namespace pulld::bench {

// Who schedules the pulls, and how.
struct Setting {
  std::string name;
  std::string config;  // YAML lines, for pulld if it takes part and otherwise for the kubelet.
  bool pulld = false;
  std::string containerd_toml;
};

std::vector<Setting> all_settings();

// Of one run. Times are in seconds, and a figure that needs an image that never came is infinite.
struct Outcome {
  double mean_wait = 0;
  double last_image = 0;              // From the start of the run.
  std::optional<double> system_wait;  // The longest of a kube-system pod.
  double megabytes_sent = 0;
  std::vector<double> fsyncs;  // The neighbour's, if there is one.
};

struct Entry {
  Setting setting;
  Outcome outcome;
};

struct Race {
  Workload workload;
  std::vector<Entry> entries;
  Outcome ideal;  // Its fsyncs are measured, with no pull running.
};

// Runs the workload on a fresh node for each setting, `runs` times, and keeps the run with the
// median wait. Reports each run on standard error. Needs test::isolate().
Race race(const Workload& workload, const std::vector<Setting>& settings, int runs);

}  // namespace pulld::bench
