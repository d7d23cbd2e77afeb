#include "simulation/scenarios/races.hpp"

#include <algorithm>

namespace pulld::simulation {
namespace {

// On a real node, a wait also holds the kubelet's time to notice the pod and make its sandbox.
constexpr double pod_start_up = 0.3;
// What differs between two real runs, and is allowed on top of each ratio.
constexpr double noise = 0.3;
constexpr double most_bytes = 1.03;

void add_series(Scenario& scenario, double from, double gap, const std::vector<double>& megabytes,
                int layers = 2) {
  for (const double size : megabytes) {
    scenario.add(from, size, Fault::none, layers);
    from += gap;
  }
}

std::vector<double> equal(std::size_t count, double megabytes) {
  std::vector<double> sizes(count, megabytes);
  return sizes;
}

void stuck(Scenario& scenario) {
  for (const Fault fault :
       {Fault::stall, Fault::mute, Fault::trickle, Fault::stall, Fault::stall}) {
    scenario.add(0.1 * static_cast<double>(scenario.pods.size()), 20, fault);
  }
  add_series(scenario, 2, 0.5, equal(6, 10));
}

void dead_connection(Scenario& scenario) {
  scenario.add(0, 40, Fault::stall_once);
  add_series(scenario, 1, 0.5, equal(3, 20));
}

void equal_large(Scenario& scenario) {
  add_series(scenario, 0, 0.1, equal(4, 200));
}

void small_behind_large(Scenario& scenario) {
  add_series(scenario, 0, 0.1, equal(5, 200));
  add_series(scenario, 2, 0.5, equal(10, 8));
}

void far_registry(Scenario& scenario) {
  scenario.registries.front() = {.latency = 0.2, .stream_rate = 3e6};
  add_series(scenario, 0, 0.1, equal(12, 12));
}

void replicas(Scenario& scenario) {
  scenario.add_image(400);
  for (int i = 0; i < 10; ++i) scenario.add_pod(0.1 * i);
  add_series(scenario, 2, 0.5, equal(5, 10));
}

void node_boot(Scenario& scenario) {
  add_series(scenario, 0, 0.1, {400, 30, 250, 15, 120, 60, 10, 150, 20, 40, 8, 25}, 3);
  const std::size_t first_of_system = scenario.pods.size();
  add_series(scenario, 1.5, 0.1, {50, 30, 20});
  for (auto i = first_of_system; i < scenario.pods.size(); ++i) {
    scenario.pods[i].pod_namespace = "kube-system";
    scenario.pods[i].priority = scheduler::Priority::critical;
  }
}

struct Measures {
  double mean = 0;
  double last = 0;
  double system = 0;
  double unserved = 0;
};

// Pods whose image cannot arrive are left out.
Measures measure(const Race& race, const Scenario& scenario, const Result& result) {
  Measures measures;
  double counted = 0;
  for (std::size_t i = 0; i < scenario.pods.size(); ++i) {
    const Pod& pod = scenario.pods[i];
    if (scenario.images[pod.images.front()].stuck()) continue;
    const double wait = pod_start_up + result.waits[i].value_or(race.patience - pod.at);
    ++counted;
    measures.mean += wait;
    measures.last = std::max(measures.last, pod.at + wait);
    if (pod.pod_namespace == "kube-system") measures.system = std::max(measures.system, wait);
    if (!result.waits[i]) ++measures.unserved;
  }
  measures.mean /= counted;
  return measures;
}

}  // namespace

Scenario small_node(scheduler::Policy policy, Runtime runtime) {
  return {.policy = std::move(policy), .runtime = runtime, .unpack_rate = 200e6, .cores = 2};
}

void add_common_base(Scenario& scenario) {
  for (Image& image : scenario.images) {
    image.layers.insert(image.layers.begin(), {.digest = "shell", .size = 2e6, .present = true});
  }
}

Scenario Race::scenario(Runtime runtime) const {
  Scenario made = small_node(serial ? fixed_policy(1) : adaptive_policy(), runtime);
  fill(made);
  add_common_base(made);
  for (Pod& pod : made.pods) pod.leaves_at = patience;
  return made;
}

const std::vector<Race>& races() {
  static const std::vector<Race> all{
      {.name = "stuck", .fill = stuck, .mean = 1.5, .patience = 30},
      {.name = "dead-connection", .fill = dead_connection, .mean = 0.35, .patience = 30},
      {.name = "equal-large", .fill = equal_large, .kubelet_slots = 1, .mean = 0.92, .last = 0.92},
      {.name = "small-behind-large", .fill = small_behind_large, .mean = 0.6, .last = 1.0},
      {.name = "far-registry", .fill = far_registry, .mean = 1.0, .last = 1.1, .patience = 60},
      {.name = "replicas", .fill = replicas, .mean = 1.02},
      {.name = "node-boot",
       .fill = node_boot,
       .mean = 0.62,
       .last = 1.03,
       .system = 0.3,
       .patience = 60},
      {.name = "stuck-serial",
       .fill = stuck,
       .serial = true,
       .kubelet_slots = 1,
       .mean = 0.15,
       .patience = 30},
      {.name = "small-behind-large-serial",
       .fill = small_behind_large,
       .serial = true,
       .kubelet_slots = 1,
       .mean = 0.36,
       .last = 1.1},
      {.name = "far-registry-serial",
       .fill = far_registry,
       .serial = true,
       .kubelet_slots = 1,
       .mean = 1.1,
       .patience = 60},
  };
  return all;
}

double kubelet_mean_wait(const Race& race, std::optional<int> slots) {
  const Scenario scenario = race.scenario(Runtime::containerd_1);
  return measure(race, scenario, simulate_alone(scenario, slots)).mean;
}

std::vector<RaceFigure> run(const Race& race, Runtime runtime, const Hooks& hooks) {
  const Scenario scenario = race.scenario(runtime);
  const Result with_pulld = simulate(scenario, hooks);
  const Result alone = simulate_alone(scenario, race.kubelet_slots);
  const Measures ours = measure(race, scenario, with_pulld);
  const Measures theirs = measure(race, scenario, alone);

  std::vector<RaceFigure> figures;
  const auto add = [&](std::string_view name, double Measures::*field,
                       std::optional<double> ratio) {
    if (ratio)
      figures.push_back({name, ours.*field, theirs.*field, *ratio * theirs.*field + noise});
  };
  add("mean", &Measures::mean, race.mean);
  add("last", &Measures::last, race.last);
  add("system", &Measures::system, race.system);
  figures.push_back({"unserved", ours.unserved, theirs.unserved, 0});
  double needed = 0;
  for (const Image& image : scenario.images) needed += image.missing_bytes();
  figures.push_back(
      {"MB", with_pulld.bytes_sent() / 1e6, alone.bytes_sent() / 1e6, most_bytes * needed / 1e6});
  return figures;
}

}  // namespace pulld::simulation
