#include "bench/pod_workloads.hpp"

#include <fmt/core.h>

namespace pulld::bench {
namespace {

using namespace std::chrono_literals;
using test::megabyte;

constexpr test::Link usual_link{.rate = 50 * megabyte, .latency = 5ms};

// Returns the name.
std::string add_public(PodWorkload& workload, const std::string& name, Bytes megabytes) {
  workload.images.push_back(test::sized_image(name, megabytes * megabyte));
  workload.images.back().content.runnable = true;
  return name;
}

std::string add_private(PodWorkload& workload, const std::string& name, Bytes megabytes) {
  add_public(workload, name, megabytes);
  workload.images.back().login = pods_login;
  return name;
}

PodWorkload sidecars() {
  PodWorkload workload{
      .name = "sidecars",
      .about =
          "an init container of 20 MB, an application of 60 MB and sidecars of 30, 30 and 20 "
          "MB; 50 ms away, at 12 MB/s a connection",
      .link = {.rate = 100 * megabyte, .connection_rate = 12 * megabyte, .latency = 50ms}};
  workload.pods.push_back(
      {.init_image = add_public(workload, "setup", 20),
       .images = {add_private(workload, "app", 60), add_public(workload, "proxy", 30),
                  add_public(workload, "logs", 30), add_public(workload, "metrics", 20)}});
  return workload;
}

PodWorkload slow_init() {
  PodWorkload workload{.name = "slow-init",
                       .about = "an init container that runs for 3 s, then an image of 180 MB",
                       .link = usual_link};
  workload.pods.push_back({.init_image = add_private(workload, "migrate", 5),
                           .init_runs = 3s,
                           .images = {add_private(workload, "app", 180)}});
  return workload;
}

PodWorkload late_volume() {
  PodWorkload workload{.name = "late-volume",
                       .about = "an image of 180 MB, whose pod's volume comes after 3 s",
                       .link = usual_link};
  workload.pods.push_back({.images = {add_public(workload, "database", 180)}, .volume_at = 3s});
  return workload;
}

PodWorkload rollout() {
  PodWorkload workload{.name = "rollout",
                       .about =
                           "2 replicas each of 120, 20 and 60 MB, with an init container that "
                           "runs for 1 s and a shared sidecar of 30 MB",
                       .link = usual_link};
  const std::string proxy = add_public(workload, "proxy", 30);
  for (const Bytes megabytes : {120, 20, 60}) {
    PodPlan pod{
        .init_image = add_private(workload, fmt::format("init-{}", megabytes), 4),
        .init_runs = 1s,
        .images = {add_private(workload, fmt::format("app-{}", megabytes), megabytes), proxy}};
    for (int replica = 0; replica < 2; ++replica) {
      pod.at = std::ssize(workload.pods) * 100ms;
      workload.pods.push_back(pod);
    }
  }
  return workload;
}

PodWorkload rollback() {
  PodWorkload workload{.name = "rollback",
                       .about = "a pod of 250 MB is deleted after 1 s, for one of 150 MB",
                       .link = usual_link};
  workload.pods = {{.images = {add_private(workload, "faulty", 250)}, .deleted_at = 1s},
                   {.at = 1s, .images = {add_private(workload, "previous", 150)}}};
  return workload;
}

PodWorkload priority() {
  PodWorkload workload{.name = "priority",
                       .about = "6 pods of 35 MB, then one of 60 MB with a high PriorityClass",
                       .link = usual_link};
  for (int i = 0; i < 6; ++i) {
    workload.pods.push_back(
        {.at = i * 50ms, .images = {add_public(workload, fmt::format("batch-{}", i), 35)}});
  }
  workload.pods.push_back(
      {.at = 500ms, .images = {add_public(workload, "api", 60)}, .urgent = true});
  return workload;
}

}  // namespace

std::vector<PodWorkload> pod_workloads() {
  return {sidecars(), slow_init(), late_volume(), rollout(), rollback(), priority()};
}

PodWorkload shrunk(PodWorkload workload) {
  constexpr int factor = 50;
  for (auto& image : workload.images) {
    for (auto& layer : image.content.layers) layer.size /= factor;
  }
  for (PodPlan& pod : workload.pods) {
    pod.init_runs = {};
    if (pod.volume_at) pod.volume_at = pod.at;
  }
  return workload;
}

}  // namespace pulld::bench
