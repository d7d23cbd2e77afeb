#include "simulation/checks/fairness.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace pulld::simulation {
namespace {

// One attempt shows the size, one fetches the image, and one is to spare for a pause.
constexpr double attempts = 3;
// Pauses cost round trips and lose bytes, so shares are not exact.
constexpr double margin = 1.25;
// It takes seconds to see that a pull is stuck, whether the pod's own or one in its way.
constexpr double time_to_notice = 10;

double weight_of(scheduler::Priority priority) {
  if (priority == scheduler::Priority::critical) return 16;
  return priority == scheduler::Priority::normal ? 1 : 1.0 / 16;
}

// Each pair of a namespace and a priority has a share.
double share_of(const Scenario& scenario, const Pod& pod) {
  std::set<std::pair<std::string, scheduler::Priority>> seen;
  double weights = 0;
  for (const Pod& each : scenario.pods) {
    if (seen.emplace(each.pod_namespace, each.priority).second) weights += weight_of(each.priority);
  }
  return weight_of(pod.priority) / weights;
}

}  // namespace

// The pod needs tokens, then a slot for its round trips, then the link, and gets its share of each.
double fair_wait(const Scenario& scenario, const Pod& pod) {
  const Image& image = scenario.images[pod.images.front()];
  const Remote& remote = scenario.registries[image.registry];
  const double share = share_of(scenario, pod);
  const double for_tokens = scenario.policy.rate.qps > 0 ? attempts / scenario.policy.rate.qps : 0;
  const double round_trips =
      static_cast<double>(3 + image.layers.size()) * (remote.latency + scenario.costs.overhead);
  const double download =
      image.missing_bytes() / std::min({scenario.link_rate, remote.total_rate, remote.stream_rate});
  const double unpack = image.missing_bytes() / scenario.unpack_rate;
  return margin * (for_tokens + round_trips + download + unpack) / share + time_to_notice;
}

}  // namespace pulld::simulation
