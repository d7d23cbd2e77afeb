#include <algorithm>

#include "pulld/base/limits.hpp"
#include "simulation/checks/fairness.hpp"
#include "simulation/scenarios/parts.hpp"
#include "simulation/scenarios/random.hpp"

namespace pulld::simulation {
namespace {

using scheduler::Priority;

constexpr std::uint64_t flood_stream = 4;
constexpr std::size_t largest_annotations = std::size_t{256} * 1024;

enum class Flood { present, missing, mute, stalled, small, huge, queue };

// Adds the flood's next pod, and returns the time until the one after it. Each kind wants more of
// something than there is: tokens, slots, the link or the queue.
double add_flooder(Dice& dice, Scenario& scenario, Flood flood, double at, double pace) {
  const double tokens_a_second = scenario.policy.rate.qps > 0 ? scenario.policy.rate.qps : 5;
  const double link_megabytes = scenario.link_rate / 1e6;
  switch (flood) {
    case Flood::present:
      scenario.add(at, 5, Fault::none, 1);
      scenario.images.back().layers.front().present = true;
      return 1 / (pace * tokens_a_second);
    case Flood::missing:
      scenario.add(at, 5, Fault::missing, 1);
      return 1 / (pace * tokens_a_second);
    case Flood::mute:
      scenario.add(at, 5, Fault::mute, 1);
      return 3 / pace;
    case Flood::stalled:
      scenario.add(at, 0.2 * link_megabytes, Fault::stall, dice.between(1, 3));
      return 3 / pace;
    case Flood::small:
      scenario.add(at, 0.4 * link_megabytes, Fault::none, dice.between(1, 3));
      return 0.4 / pace;
    case Flood::huge:
      scenario.add(at, dice.uniform(20, 100) * link_megabytes, Fault::none, dice.between(1, 6));
      return 6 / pace;
    case Flood::queue:
      scenario.add(at, 5, Fault::mute, 1).request_bytes = largest_annotations;
      const bool full = scenario.pods.size() * largest_annotations > limits::waiting_request_bytes;
      return full ? 0.5 / pace : 0.001;
  }
  return never;
}

}  // namespace

Scenario random_flood(std::uint64_t seed) {
  Dice dice{seed, flood_stream};
  Scenario scenario{.policy = dice.one_of({adaptive_policy(), adaptive_policy(), fixed_policy(1),
                                           fixed_policy(1), fixed_policy(2), fixed_policy(5)})};
  if (dice.chance(0.3)) scenario.policy.rate = {dice.log_uniform(2, 10), dice.between(1, 20)};
  scenario.runtime = dice.one_of({Runtime::containerd_1, Runtime::containerd_2});
  roll_machine(seed, scenario);
  scenario.link_rate = dice.log_uniform(10e6, 200e6);
  scenario.registries.front().latency = dice.log_uniform(0.005, 0.1);

  const auto [own, rival] = dice.one_of<std::pair<Priority, Priority>>({
      {Priority::normal, Priority::normal},
      {Priority::normal, Priority::normal},
      {Priority::normal, Priority::normal},
      {Priority::critical, Priority::normal},
      {Priority::critical, Priority::normal},
      {Priority::critical, Priority::critical},
      {Priority::normal, Priority::critical},
      {Priority::background, Priority::normal},
  });
  const double arrives = dice.log_uniform(1, 30);
  const double seconds = dice.log_uniform(0.3, own > rival ? 3 : 20);
  // A connection that dies before it has shown a byte looks like a cache that fills.
  const bool shows_bytes = seconds * scenario.link_rate > 12e6;
  const Fault fault =
      dice.chance(0.2) && own <= rival && shows_bytes ? Fault::stall_once : Fault::none;
  Pod& pod = scenario.add(arrives, seconds * scenario.link_rate / 1e6, fault, dice.between(1, 3));
  pod.pod_namespace = own == Priority::critical ? "kube-system" : "shop";
  pod.priority = own;
  pod.request_bytes = largest_annotations;
  scenario.ends_with_pod = 0;

  const Flood flood = dice.one_of({Flood::present, Flood::missing, Flood::mute, Flood::stalled,
                                   Flood::small, Flood::small, Flood::huge, Flood::huge});
  const bool fills_queue = dice.chance(0.04);
  const double pace = dice.uniform(1.2, 3);
  std::vector<std::string> namespaces{"batch"};
  if (!fills_queue && own >= rival && dice.chance(0.25)) namespaces = {"batch", "ci", "ml"};
  if (!fills_queue && own != rival && dice.chance(0.25)) namespaces = {pod.pod_namespace};

  double at = 0;
  const auto add_next = [&, priority = rival] {
    at += add_flooder(dice, scenario, fills_queue ? Flood::queue : flood, at, pace);
    scenario.pods.back().pod_namespace = namespaces[scenario.pods.size() % namespaces.size()];
    scenario.pods.back().priority = priority;
  };
  while (scenario.pods.size() <= namespaces.size()) add_next();
  // The flood outlasts the bound, so a pod that only waits for its end breaks it.
  const double ends = arrives + 1.5 * fair_wait(scenario, scenario.pods.front());
  while (at < ends) add_next();
  for (std::size_t i = 1; i < scenario.pods.size(); ++i) scenario.pods[i].leaves_at = ends;
  return scenario;
}

}  // namespace pulld::simulation
