#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/node/registry.hpp"

namespace pulld::bench {

// What the pods' pull secret holds.
inline const std::string pods_login = "team:correct-horse";

// Times are from the start of the run.
struct PodPlan {
  Duration at{};
  std::string init_image;  // Empty is no init container.
  Duration init_runs{};
  std::vector<std::string> images;
  std::optional<Duration> volume_at;  // It mounts a ConfigMap that is made only then.
  std::optional<Duration> deleted_at;
  bool urgent = false;  // It has a high PriorityClass.

  [[nodiscard]] bool is_timed() const { return !deleted_at; }
};

// Whole pods, which come through an API server.
struct PodWorkload {
  std::string name;
  std::string about;
  test::Link link;
  std::vector<test::ImageSpec> images;
  std::vector<PodPlan> pods;
};

std::vector<PodWorkload> pod_workloads();

// The same pods with tiny images and no delays, as for a Workload.
PodWorkload shrunk(PodWorkload workload);

}  // namespace pulld::bench
