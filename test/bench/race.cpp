#include "bench/race.hpp"

#include <fmt/core.h>

#include <limits>
#include <map>
#include <stdexcept>
#include <thread>

#include "bench/disk.hpp"
#include "bench/ideal.hpp"
#include "bench/neighbour.hpp"
#include "bench/statistics.hpp"
#include "support/node/node.hpp"

namespace pulld::bench {
namespace {

using namespace std::chrono_literals;
using test::Node;
using test::Registry;

constexpr Duration poll_interval = 25ms;

// When each image was on the node, by name and from the start of the run.
using Ends = std::map<std::string, Duration>;

double in_megabytes(Bytes bytes) {
  return static_cast<double>(bytes) / test::megabyte;
}

Outcome outcome_of(const Workload& workload, const Ends& ends) {
  Outcome outcome;
  std::vector<double> waits;
  for (const Arrival& pod : workload.pods) {
    if (!workload.counts(pod)) continue;
    const double end = ends.contains(pod.image) ? to_seconds(ends.at(pod.image))
                                                : std::numeric_limits<double>::infinity();
    const double wait = std::max(0.0, end - to_seconds(pod.at));
    waits.push_back(wait);
    outcome.last_image = std::max(outcome.last_image, end);
    if (pod.pod_namespace == "kube-system") {
      outcome.system_wait = std::max(outcome.system_wait.value_or(0), wait);
    }
  }
  outcome.mean_wait = mean(waits);
  return outcome;
}

Outcome ideal_outcome(const Workload& workload, const Registry& registry) {
  std::vector<std::string> names;
  std::vector<Download> downloads;
  Bytes total = 0;
  for (const test::ImageSpec& image : workload.images) {
    Download download{.size = registry.image(image.name).payload_bytes,
                      .layers = static_cast<int>(image.content.layers.size())};
    for (const Arrival& pod : workload.pods) {
      if (pod.image == image.name && workload.counts(pod)) download.wanted_at.push_back(pod.at);
    }
    if (download.wanted_at.empty()) continue;
    total += download.size;
    names.push_back(image.name);
    downloads.push_back(std::move(download));
  }
  const std::vector<Duration> times = ideal_ends(downloads, workload.link);
  Ends ends;
  for (std::size_t i = 0; i < names.size(); ++i) ends[names[i]] = times[i];

  Outcome outcome = outcome_of(workload, ends);
  outcome.megabytes_sent = in_megabytes(total);
  if (workload.on_disk) {
    const Disk disk;
    Neighbour alone{disk.path()};
    std::this_thread::sleep_for(2s);
    outcome.fsyncs = alone.stop();
  }
  return outcome;
}

std::string pod_name(std::size_t index) {
  return fmt::format("pod-{}", index);
}

// Creates each pod at its time, and watches the runtime's list of images.
Ends play(const Workload& workload, const Registry& registry, Node& node) {
  std::map<std::string, std::string> awaited;  // Names by reference.
  for (const Arrival& pod : workload.pods) {
    if (workload.counts(pod)) awaited[registry.reference(pod.image)] = pod.image;
  }
  const auto& pods = workload.pods;
  const Instant start = test::now();
  Ends ends;
  std::size_t next = 0;
  while (ends.size() < awaited.size() || next < pods.size()) {
    if (test::now() - start > workload.give_up) break;
    for (; next < pods.size() && start + pods[next].at <= test::now(); ++next) {
      node.add_pod({.name = pod_name(next),
                    .image = registry.reference(pods[next].image),
                    .pod_namespace = pods[next].pod_namespace});
    }
    for (const test::ListedImage& image : node.runtime().list_images()) {
      for (const std::string& tag : image.tags) {
        if (awaited.contains(tag)) ends.emplace(awaited.at(tag), test::now() - start);
      }
    }
    const Instant poll_at = test::now() + poll_interval;
    std::this_thread::sleep_until(next < pods.size() ? std::min(poll_at, start + pods[next].at)
                                                     : poll_at);
  }
  return ends;
}

// An image that is listed but cannot be run would be no result.
void await_containers(const Workload& workload, const Ends& ends, Node& node) {
  for (std::size_t i = 0; i < workload.pods.size(); ++i) {
    if (!ends.contains(workload.pods[i].image)) continue;
    test::wait_for(pod_name(i) + " to run",
                   [&] { return node.running_pods().contains(pod_name(i)); });
  }
}

Outcome run(const Workload& workload, const Setting& setting, Registry& registry) {
  std::optional<Disk> disk;
  if (workload.on_disk) disk.emplace();
  Node node{{.storage_parent = disk ? disk->path() : test::Path{},
             .containerd_toml = setting.containerd_toml}};
  node.trust(registry.host());
  if (setting.pulld) node.start_pulld(setting.config);
  node.start_kubelet(setting.pulld ? node.hand_over() : setting.config);
  registry.reset();

  std::optional<Neighbour> neighbour;
  if (disk) neighbour.emplace(disk->path());
  const Ends ends = play(workload, registry, node);
  Outcome outcome = outcome_of(workload, ends);
  if (neighbour) outcome.fsyncs = neighbour->stop();
  for (const test::ImageSpec& image : workload.images) {
    outcome.megabytes_sent += in_megabytes(registry.traffic(image.name).layer_bytes);
  }

  await_containers(workload, ends, node);
  if (setting.pulld && node.pulld().metric("pulld_pulls_finished_total", R"(result="success")") <
                           static_cast<double>(ends.size())) {
    throw std::runtime_error("images reached the node without passing through pulld");
  }
  return outcome;
}

// Its rate limit is off, as that fails the pulls above it and would only handicap the kubelet.
Setting kubelet(const std::string& name, const std::string& config) {
  return {.name = "kubelet-" + name, .config = config + "registryPullQPS: 0\n"};
}

}  // namespace

std::vector<Setting> all_settings() {
  const std::string parallel = "serializeImagePulls: false\n";
  return {kubelet("serial", "serializeImagePulls: true\n"),
          kubelet("2", parallel + "maxParallelImagePulls: 2\n"),
          kubelet("5", parallel + "maxParallelImagePulls: 5\n"),
          kubelet("unlimited", parallel),
          {.name = "pulld-auto", .config = "serializeImagePulls: auto\n", .pulld = true}};
}

Race race(const Workload& workload, const std::vector<Setting>& settings, int runs) {
  Registry registry{workload.link};
  for (const test::ImageSpec& image : workload.images) registry.add(image);
  Race result{.workload = workload, .ideal = ideal_outcome(workload, registry)};

  // The settings take turns, so that a drift in the machine's speed favours none of them.
  std::map<std::string, std::vector<Outcome>> outcomes;
  for (int round = 0; round < runs; ++round) {
    for (const Setting& setting : settings) {
      const Instant start = test::now();
      const Outcome& outcome =
          outcomes[setting.name].emplace_back(run(workload, setting, registry));
      fmt::print(stderr,
                 "{:<19} {:<18} mean wait {:5.2f} s, last image {:5.2f} s (took {:.0f} s)\n",
                 workload.name, setting.name, outcome.mean_wait, outcome.last_image,
                 to_seconds(test::now() - start));
    }
  }
  for (const Setting& setting : settings) {
    std::vector<Outcome>& own = outcomes[setting.name];
    std::ranges::sort(own, {}, &Outcome::mean_wait);
    result.entries.push_back({setting, own.at(own.size() / 2)});
  }
  return result;
}

}  // namespace pulld::bench
