#include "bench/pod_race.hpp"

#include <fmt/core.h>

#include <functional>
#include <map>
#include <stdexcept>
#include <thread>

#include "bench/statistics.hpp"
#include "support/cluster/worker.hpp"

namespace pulld::bench {
namespace {

using namespace std::chrono_literals;
using test::Cluster;
using test::Registry;
using test::Worker;

constexpr Duration poll_interval = 50ms;
const std::string urgent_class = "urgent";

struct Contender {
  std::string name;
  std::string kubelet_config;  // Empty hands the pulls to pulld.
  bool watch = false;
};

// As in the race of images, the kubelet's rate limit is off.
const Contender serial{"kubelet-serial", "serializeImagePulls: true\nregistryPullQPS: 0\n"};
const Contender unlimited{"kubelet-unlimited", "serializeImagePulls: false\nregistryPullQPS: 0\n"};
const Contender pulld_alone{.name = "pulld-alone"};
const Contender with_watch{.name = "pulld-watch", .watch = true};

std::string pod_name(std::size_t index) {
  return fmt::format("pod-{}", index);
}

// One workload on one fresh node, in a namespace of its own.
class Run {
 public:
  Run(const Cluster& cluster, const PodWorkload& workload, Registry& registry,
      const Contender& contender, std::string in_namespace)
      : cluster_{cluster},
        workload_{workload},
        registry_{registry},
        namespace_{std::move(in_namespace)},
        node_{cluster} {
    cluster.create_namespace(namespace_);
    cluster.create_pull_secret(namespace_, "login", registry.host(), pods_login);
    node_.trust(registry.host());
    const bool has_pulld = contender.kubelet_config.empty();
    if (has_pulld) node_.start_pulld("serializeImagePulls: auto\n");
    if (contender.watch) node_.start_watch();
    node_.join(has_pulld ? node_.hand_over() : contender.kubelet_config);
    if (contender.watch) test::wait_for("pulld-watch", [this] { return node_.is_watched(); });
    registry.reset();
  }

  PodOutcome measure() {
    const std::map<std::size_t, Duration> starts = play();
    PodOutcome outcome;
    for (const test::ImageSpec& image : workload_.images) {
      outcome.megabytes_sent +=
          static_cast<double>(registry_.traffic(image.name).layer_bytes) / test::megabyte;
    }
    std::vector<double> waits;
    for (const auto& [index, start] : starts) {
      const PodPlan& pod = workload_.pods[index];
      waits.push_back(to_seconds(start - pod.at));
      outcome.last_pod = std::max(outcome.last_pod, to_seconds(start));
      if (pod.urgent) outcome.urgent_wait = waits.back();
    }
    outcome.mean_wait = mean(waits);
    // The next run's node has the same name, and would start these pods.
    cluster_.force_delete_pods(namespace_);
    return outcome;
  }

 private:
  [[nodiscard]] test::PodSpec spec_of(const PodPlan& pod, const std::string& name) const {
    test::PodSpec spec{.name = name,
                       .pod_namespace = namespace_,
                       .pull_secret = "login",
                       .priority_class = pod.urgent ? urgent_class : "",
                       .config_map = pod.volume_at ? name : ""};
    if (!pod.init_image.empty()) {
      spec.init.push_back({registry_.reference(pod.init_image),
                           fmt::format("/busybox sleep {:g}", to_seconds(pod.init_runs))});
    }
    for (const std::string& image : pod.images) spec.images.push_back(registry_.reference(image));
    return spec;
  }

  [[nodiscard]] std::multimap<Duration, std::function<void()>> agenda() const {
    std::multimap<Duration, std::function<void()>> steps;
    for (std::size_t i = 0; i < workload_.pods.size(); ++i) {
      const PodPlan& pod = workload_.pods[i];
      const test::PodSpec spec = spec_of(pod, pod_name(i));
      steps.emplace(pod.at, [this, spec] { cluster_.create_pod(spec); });
      if (pod.volume_at) {
        steps.emplace(*pod.volume_at,
                      [this, spec] { cluster_.create_config_map(namespace_, spec.config_map); });
      }
      if (pod.deleted_at) {
        steps.emplace(*pod.deleted_at, [this, spec] {
          cluster_.delete_pod({spec.name, namespace_});
        });
      }
    }
    return steps;
  }

  [[nodiscard]] bool is_whole(std::size_t index, const std::set<std::string>& running) const {
    for (std::size_t i = 0; i < workload_.pods[index].images.size(); ++i) {
      if (!running.contains(fmt::format("{}/{}/main-{}", namespace_, pod_name(index), i))) {
        return false;
      }
    }
    return true;
  }

  // When all containers of each timed pod ran, by the pod's index.
  std::map<std::size_t, Duration> play() {
    auto steps = agenda();
    const auto timed = std::ranges::count_if(workload_.pods, &PodPlan::is_timed);
    std::map<std::size_t, Duration> starts;
    const Instant begin = test::now();
    while (std::ssize(starts) < timed) {
      if (test::now() - begin > test::patience) {
        throw std::runtime_error("a pod of " + workload_.name + " never ran");
      }
      while (!steps.empty() && begin + steps.begin()->first <= test::now()) {
        steps.extract(steps.begin()).mapped()();
      }
      const std::set<std::string> running = node_.running_containers();
      for (std::size_t i = 0; i < workload_.pods.size(); ++i) {
        if (workload_.pods[i].is_timed() && is_whole(i, running)) {
          starts.emplace(i, test::now() - begin);
        }
      }
      const Instant poll_at = test::now() + poll_interval;
      std::this_thread::sleep_until(
          steps.empty() ? poll_at : std::min(poll_at, begin + steps.begin()->first));
    }
    return starts;
  }

  const Cluster& cluster_;
  const PodWorkload& workload_;
  Registry& registry_;
  std::string namespace_;
  Worker node_;
};

PodRace race(const Cluster& cluster, const PodWorkload& workload, int runs) {
  Registry registry{workload.link};
  for (const test::ImageSpec& image : workload.images) registry.add(image);
  std::vector contenders{serial, pulld_alone, with_watch};
  if (workload.pods.size() > 1) contenders.push_back(unlimited);

  // The settings take turns, so that a drift in the machine's speed favours none of them.
  std::map<std::string, std::vector<PodOutcome>> outcomes;
  for (int round = 0; round < runs; ++round) {
    for (const Contender& contender : contenders) {
      const Instant start = test::now();
      const std::string in_namespace =
          fmt::format("{}-{}-{}", workload.name, contender.name, round);
      const PodOutcome& outcome = outcomes[contender.name].emplace_back(
          Run{cluster, workload, registry, contender, in_namespace}.measure());
      fmt::print(stderr, "{:<19} {:<18} mean wait {:5.2f} s, last pod {:5.2f} s (took {:.0f} s)\n",
                 workload.name, contender.name, outcome.mean_wait, outcome.last_pod,
                 to_seconds(test::now() - start));
    }
  }
  const auto median_of = [&](const Contender& contender) {
    std::vector<PodOutcome>& own = outcomes.at(contender.name);
    std::ranges::sort(own, {}, &PodOutcome::mean_wait);
    return own.at(own.size() / 2);
  };
  PodRace result{.workload = workload,
                 .serial = median_of(serial),
                 .pulld_alone = median_of(pulld_alone),
                 .with_watch = median_of(with_watch)};
  if (outcomes.contains(unlimited.name)) result.unlimited = median_of(unlimited);
  return result;
}

}  // namespace

std::vector<PodRace> race_pods(const Cluster& cluster, const std::vector<PodWorkload>& workloads,
                               int runs) {
  cluster.create_priority_class(urgent_class, 1'000'000);
  std::vector<PodRace> races;
  races.reserve(workloads.size());
  for (const PodWorkload& workload : workloads) races.push_back(race(cluster, workload, runs));
  return races;
}

}  // namespace pulld::bench
