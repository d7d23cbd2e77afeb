#include "bench/watch_overhead.hpp"

#include <fmt/format.h>

#include <map>
#include <thread>

#include "bench/pod_workloads.hpp"
#include "support/cluster/worker.hpp"

namespace pulld::bench {
namespace {

using Requests = std::map<std::string, int>;

const std::string crowd = "crowd";
constexpr int replicas = 10;

Figure requests_figure(const std::string& name, const Requests& before, Requests after) {
  for (const auto& [kind, count] : before) after[kind] -= count;
  Figure figure{.name = name};
  std::vector<std::string> kinds;
  for (const auto& [kind, count] : after) {
    figure.value += count;
    if (count > 0) kinds.push_back(fmt::format("{} {}", count, kind));
  }
  figure.detail = fmt::format("{}", fmt::join(kinds, ", "));
  return figure;
}

// Their volume never comes, so they stay pending without the cost of running them.
void add_pending_pods(const test::Cluster& cluster, test::Registry& registry, test::Worker& node,
                      int count) {
  int images = 0;
  std::string image;
  for (int i = 0; i < count; ++i) {
    if (i % replicas == 0) {
      test::ImageSpec spec = test::sized_image(fmt::format("app-{}", ++images), 64 * kibibyte);
      spec.login = pods_login;
      image = registry.add(spec);
    }
    cluster.create_pod({.name = fmt::format("pod-{}", i),
                        .pod_namespace = crowd,
                        .images = {image},
                        .pull_secret = "login",
                        .config_map = "absent"});
  }
  test::wait_for("every image to be fetched", [&] {
    for (int i = 1; i <= images; ++i) {
      if (registry.traffic(fmt::format("app-{}", i)).layer_bytes == 0) return false;
    }
    return node.pulld().metric("pulld_pulls") == 0;
  });
}

}  // namespace

std::vector<Figure> measure_watch_overhead(const test::Cluster& cluster, const Effort& effort) {
  test::Registry registry;
  test::Worker node{cluster};
  node.trust(registry.host());
  node.start_pulld("serializeImagePulls: auto\nregistryPullQPS: 0\n");
  node.start_watch();
  node.join(node.hand_over() + fmt::format("maxPods: {}\n", effort.pods + 1));
  test::wait_for("pulld-watch", [&] { return node.is_watched(); });
  cluster.create_namespace(crowd);
  cluster.create_pull_secret(crowd, "login", registry.host(), pods_login);

  const Requests at_start = cluster.requests_beside_kubelet();
  add_pending_pods(cluster, registry, node, effort.pods);
  const Requests when_full = cluster.requests_beside_kubelet();
  std::this_thread::sleep_for(effort.idle_node);
  Figure idle = requests_figure(
      fmt::format("pulld-watch: requests in {:g} s of idleness", to_seconds(effort.idle_node)),
      when_full, cluster.requests_beside_kubelet());
  idle.at_most = 0;
  const Bytes resident = test::usage_of(node.watch().pid()).resident;
  return {{.name = fmt::format("pulld-watch: resident memory with {} pods", effort.pods),
           .value = static_cast<double>(resident) / test::megabyte,
           .decimals = 1,
           .unit = " MB",
           .at_most = 30},
          requests_figure(fmt::format("pulld-watch: requests for {} new pods", effort.pods),
                          at_start, when_full),
          idle};
}

}  // namespace pulld::bench
