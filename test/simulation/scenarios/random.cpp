#include "simulation/scenarios/random.hpp"

#include <algorithm>
#include <array>

#include "simulation/scenarios/parts.hpp"

namespace pulld::simulation {
namespace {

constexpr std::uint64_t trouble_stream = 2;
constexpr std::uint64_t unruly_stream = 3;

scheduler::Policy roll_policy(Dice& dice) {
  const std::vector<std::optional<int>> limits{1, 1, 2, 5, std::nullopt};
  auto policy = dice.chance(0.45) ? adaptive_policy() : fixed_policy(limits[dice.index(5)]);
  if (dice.chance(0.3)) policy.rate = {dice.log_uniform(0.5, 50), dice.between(1, 20)};
  if (dice.chance(0.1)) policy.rate.qps = 0;
  if (dice.chance(0.15)) policy.order = scheduler::PullOrder::arrival;
  if (dice.chance(0.3)) policy.max_slow = dice.between(0, 4);
  if (dice.chance(0.3)) policy.slow_threshold = from_seconds(dice.uniform(2, 30));
  if (dice.chance(0.05)) policy.pull_timeout = from_seconds(dice.uniform(5, 60));
  if (dice.chance(0.2)) {
    policy.registries["registry0"] = {{dice.log_uniform(0.5, 10), dice.between(1, 4)},
                                      dice.between(1, 3)};
  }
  return policy;
}

void roll_faults(Dice& dice, Scenario& scenario) {
  const double fault_rate = dice.chance(0.3) ? 0 : dice.uniform(0, 0.5);
  for (auto& image : scenario.images) {
    if (!dice.chance(fault_rate)) continue;
    constexpr std::array faults{Fault::stall, Fault::stall_once, Fault::trickle, Fault::mute,
                                Fault::cold,  Fault::none,       Fault::missing};
    image.fault = faults.at(dice.between(0, 6));
    const double seconds = dice.uniform(1, 20);
    if (image.fault == Fault::cold) image.delay = seconds;
    if (image.fault == Fault::none) image.rejection = {.status = 429, .period = {0, seconds}};
    // Without progress data a dead connection costs a quarter of an hour, which is tested apart.
    if (scenario.runtime == Runtime::without_progress && image.fault == Fault::stall_once) {
      image.fault = Fault::none;
    }
  }
  for (auto& remote : scenario.registries) {
    const double roll = dice.uniform(0, 1);
    remote.range = roll < 0.1 ? Range::ignored : roll < 0.2 ? Range::refused : Range::honoured;
  }
  for (auto& pod : scenario.pods) {
    pod.pod_namespace = "namespace" + std::to_string(dice.between(0, 2));
    if (dice.chance(0.25)) pod.priority = static_cast<scheduler::Priority>(dice.between(0, 2));
    if (dice.chance(0.2)) pod.credentials = "secret" + std::to_string(dice.between(0, 1));
    const Image& image = scenario.images[pod.images.front()];
    const bool endless =
        image.fault == Fault::trickle || scenario.runtime == Runtime::without_progress;
    if (dice.chance(image.stuck() ? 0.8 : 0.1) || (image.stuck() && endless)) {
      pod.leaves_at = pod.at + dice.log_uniform(0.01, 90);
    }
  }
}

bool fails_in_a_layer_for_good(const Image& image) {
  return image.fault == Fault::cuts || image.fault == Fault::corrupt ||
         image.fault == Fault::resets;
}

// Gives some pods several containers. An image that hangs, or fails part of the way in, is its
// pod's last: alone it would hold the others up for ever, or for a time that is down to luck.
void join_pods(Dice& dice, Scenario& scenario) {
  std::vector<Pod> joined;
  for (const Pod& pod : scenario.pods) {
    if (!joined.empty() && dice.chance(0.3)) {
      const Image& last = scenario.images[joined.back().images.back()];
      if (!last.stuck() && last.fault != Fault::stall_once && !fails_in_a_layer_for_good(last)) {
        joined.back().images.push_back(pod.images.front());
        continue;
      }
    }
    joined.push_back(pod);
  }
  scenario.pods = std::move(joined);
}

void roll_tenants(Dice& dice, Scenario& scenario) {
  for (Pod& pod : scenario.pods) {
    pod.pod_namespace = "namespace" + std::to_string(dice.between(0, 2));
    if (dice.chance(0.4)) pod.priority = static_cast<scheduler::Priority>(dice.between(0, 2));
  }
}

void roll_names(Dice& dice, Scenario& scenario) {
  for (Image& image : scenario.images) {
    image.by_digest = dice.chance(0.2);
    if (image.fault != Fault::none) continue;
    if (!image.by_digest && dice.chance(0.05)) image.moves_at = dice.log_uniform(0.2, 30);
    if (image.layers.front().digest == "base" || !dice.chance(0.07)) continue;
    for (Blob& blob : image.layers) blob.present = true;
  }
}

// Under the kubelet alone, a pull that hangs holds up those behind it for as long as its pod stays.
void let_every_pod_leave(Dice& dice, Scenario& scenario) {
  for (Pod& pod : scenario.pods) {
    if (!pod.leaves_at) pod.leaves_at = pod.at + dice.uniform(60, 200);
  }
}

}  // namespace

Scenario random_workload(std::uint64_t seed) {
  Dice dice{seed};
  Scenario scenario{.policy = adaptive_policy()};
  roll_network(dice, scenario);
  const int count = dice.between(3, 20);
  roll_pods(dice, scenario, count, dice.log_uniform(8, 90));
  scenario.cores = 1 << dice.between(1, 4);
  roll_machine(seed, scenario);
  return scenario;
}

Scenario random_limits(std::uint64_t seed) {
  Dice dice{seed};
  Scenario scenario{.policy = roll_policy(dice)};
  scenario.runtime = dice.chance(0.15)  ? Runtime::without_progress
                     : dice.chance(0.5) ? Runtime::containerd_1
                                        : Runtime::containerd_2;
  roll_network(dice, scenario);
  const int count = dice.between(1, 14);
  roll_pods(dice, scenario, count, dice.log_uniform(2, 20));
  roll_faults(dice, scenario);
  for (auto* periods : {&scenario.outages, &scenario.io_pressure}) {
    for (double at = 0; dice.chance(0.2);) {
      const double from = at + dice.uniform(0.1, 10);
      at = from + dice.uniform(0.1, 10);
      periods->push_back({from, at});
    }
  }
  if (dice.chance(0.2)) scenario.reload = Reload{dice.uniform(0, 10), roll_policy(dice)};
  scenario.cores = 1 << dice.between(1, 4);
  roll_machine(seed, scenario);
  return scenario;
}

Scenario random_trouble(std::uint64_t seed) {
  Scenario scenario = random_limits(seed);
  Dice dice{seed, trouble_stream};
  if (dice.chance(0.35)) return scenario;
  roll_poor_sight(dice, scenario);
  for (Remote& remote : scenario.registries) {
    if (dice.chance(0.4)) roll_unruly_registry(dice, remote);
    if (remote.rejection) remote.rejection->period.from = dice.chance(0.5) ? 0 : dice.uniform(0, 5);
  }
  for (Image& image : scenario.images) {
    if (image.fault == Fault::none && dice.chance(0.15)) roll_unruly_image(dice, image);
  }
  roll_names(dice, scenario);
  for (Pod& pod : scenario.pods) {
    pod.tries = dice.between(1, 3);
    pod.pre_pull = dice.chance(0.05);
    pod.bypasses_pulld = !pod.pre_pull && dice.chance(0.01);
    const Image& image = scenario.images[pod.images.front()];
    const bool may_never_end = image.stuck() || image.fault == Fault::stall_once;
    if (!pod.leaves_at && (pod.pre_pull || pod.bypasses_pulld ||
                           (may_never_end && (image.fault == Fault::trickle ||
                                              scenario.runtime == Runtime::without_progress)))) {
      pod.leaves_at = pod.at + dice.log_uniform(5, 200);
    }
  }
  return scenario;
}

Scenario random_trouble_with_prefetches(std::uint64_t seed) {
  constexpr std::uint64_t stream = 17;
  Dice dice{seed, stream};
  Scenario scenario = dice.chance(0.2) ? random_trouble_on_crio(seed) : random_trouble(seed);
  scenario.fetches_ahead = true;
  for (Pod& pod : scenario.pods) {
    while (!pod.pre_pull && dice.chance(0.4)) {
      // Nothing but its pod's leaving ends a stuck pull where there is no progress data.
      const std::size_t image = dice.index(scenario.images.size());
      const Image& chosen = scenario.images[image];
      const bool may_hang = chosen.stuck() || chosen.fault == Fault::stall_once;
      if (!may_hang || pod.leaves_at) pod.images.push_back(image);
    }
    pod.asks_after = dice.log_uniform(0.05, 10);
    pod.init_time = dice.chance(0.3) ? dice.uniform(0, 10) : 0;
    pod.plugin_login = dice.chance(0.3);
    pod.spec_priority = dice.one_of({0, 0, 100, 1000});
  }
  return scenario;
}

Scenario random_trouble_on_crio(std::uint64_t seed) {
  Scenario scenario = random_trouble(seed);
  scenario.runtime = Runtime::crio;
  return scenario;
}

Scenario random_observing(std::uint64_t seed) {
  constexpr std::uint64_t stream = 18;
  Dice dice{seed, stream};
  Scenario scenario = random_trouble_with_prefetches(seed);
  scenario.policy.observe_only = true;
  scenario.fetches_ahead = false;
  scenario.reload.reset();
  // The kubelet fails a call that finds no token or no runtime, and pulld lets it wait.
  scenario.policy.rate.qps = 0;
  scenario.outages.clear();
  // The model of the kubelet lets no credentials expire, and puts every pod under its limit.
  for (Remote& remote : scenario.registries) remote.credentials_expire_at = never;
  for (Pod& pod : scenario.pods) pod.pre_pull = pod.bypasses_pulld = false;
  let_every_pod_leave(dice, scenario);
  return scenario;
}

Scenario random_switching(std::uint64_t seed) {
  constexpr std::uint64_t stream = 19;
  Dice dice{seed, stream};
  Scenario scenario = random_trouble_with_prefetches(seed);
  scenario.reload = Reload{dice.log_uniform(0.5, 30), roll_policy(dice)};
  (dice.chance(0.5) ? scenario.policy : scenario.reload->policy).observe_only = true;
  let_every_pod_leave(dice, scenario);
  return scenario;
}

Scenario random_unruly(std::uint64_t seed) {
  Dice dice{seed, unruly_stream};
  Scenario scenario{.policy = dice.one_of({adaptive_policy(), adaptive_policy(), adaptive_policy(),
                                           adaptive_policy(), fixed_policy(std::nullopt),
                                           fixed_policy(1), fixed_policy(2)})};
  scenario.policy.rate.qps = 0;
  scenario.runtime = dice.one_of({Runtime::containerd_1, Runtime::containerd_2});
  roll_machine(seed, scenario);
  roll_network(dice, scenario);
  scenario.link_rate = std::max(scenario.link_rate, 2e6);
  scenario.cores = 1 << dice.between(1, 4);
  const int count = dice.between(1, 8);
  roll_pods(dice, scenario, count, dice.log_uniform(3, 60));
  roll_poor_sight(dice, scenario);
  for (Remote& remote : scenario.registries) {
    while (dice.chance(0.45)) roll_unruly_registry(dice, remote);
  }
  const double fault_rate = dice.uniform(0, 0.6);
  for (Image& image : scenario.images) {
    if (dice.chance(fault_rate)) roll_unruly_image(dice, image);
  }
  roll_names(dice, scenario);
  join_pods(dice, scenario);
  for (Pod& pod : scenario.pods) {
    // The fifth try comes 150 s in, after the longest outage.
    pod.tries = 5;
    // A pod whose image hangs is deleted before the progress timeout, so neither side tries again.
    const Image& last = scenario.images[pod.images.back()];
    if (last.stuck() || last.fault == Fault::stall_once) {
      pod.leaves_at = pod.at + dice.uniform(100, 280);
    }
  }
  if (dice.chance(0.15)) scenario.policy.rate = {dice.log_uniform(0.5, 10), dice.between(1, 10)};
  if (dice.chance(0.15)) roll_tenants(dice, scenario);
  return scenario;
}

}  // namespace pulld::simulation
