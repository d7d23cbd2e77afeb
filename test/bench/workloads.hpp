#pragma once

#include <string>
#include <vector>

#include "support/node/registry.hpp"

namespace pulld::bench {

// A pod, and when it is created.
struct Arrival {
  Duration at{};
  std::string image;
  std::string pod_namespace = "default";
};

struct Workload {
  std::string name;
  std::string about;
  test::Link link;
  std::vector<test::ImageSpec> images;
  std::vector<Arrival> pods;  // In order of time.
  Duration give_up = std::chrono::seconds{60};
  bool on_disk = false;  // Images go to a real disk, which a neighbour uses too.

  [[nodiscard]] const test::ImageSpec& image_of(const Arrival& pod) const;
  // Whether the pod's image can be pulled at all. Only such pods are timed.
  [[nodiscard]] bool counts(const Arrival& pod) const;
};

std::vector<Workload> all_workloads();

// One large image on an idle node, which only the runtime's own settings can hasten.
std::vector<Workload> large_workloads();

// The same pods with tiny images: enough to exercise the benchmark, and useless as a measurement.
Workload shrunk(Workload workload);

}  // namespace pulld::bench
