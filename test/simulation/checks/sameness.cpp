#include "simulation/checks/sameness.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace pulld::simulation {
namespace {

// pulld's inspections cut the model's time into other pieces, which round differently.
constexpr double rounding_seconds = 1e-3;
constexpr double rounding_share = 1e-3;

std::vector<Call> by_pod(std::vector<Call> calls) {
  std::ranges::stable_sort(calls, {}, &Call::pod);
  return calls;
}

// pulld words the loss of the runtime itself, so that answer has no outcome.
auto ending_of(const Call& call) {
  return std::tuple{call.pod, call.container, call.result.has_value(),
                    call.outcome.value_or(scheduler::Outcome::runtime_away)};
}

}  // namespace

Verdict judge_sameness(const Scenario& scenario, const Hooks& hooks) {
  const Result observed = simulate(scenario, hooks);
  const Result alone = simulate_alone(scenario, scenario.policy.max_parallel);
  const std::vector<Call> ours = by_pod(observed.calls);
  const std::vector<Call> theirs = by_pod(alone.calls);
  if (!std::ranges::equal(ours, theirs, {}, ending_of, ending_of)) {
    return {.broken = {"a call ended otherwise than under the kubelet alone"}};
  }
  double apart = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    apart = std::max(apart, std::abs(ours[i].ended - theirs[i].ended));
  }
  Verdict verdict{.figures = {{"ms apart", apart * 1e3}}};
  if (apart > rounding_seconds) {
    verdict.broken.insert("a call ended at another time than under the kubelet alone");
  }
  const auto is_same = [](const Traffic& one, const Traffic& other) {
    return one.requests == other.requests &&
           std::abs(one.bytes - other.bytes) <= rounding_share * (other.bytes + 1e6);
  };
  if (!std::ranges::equal(observed.traffic, alone.traffic, is_same)) {
    verdict.broken.insert("a registry saw other traffic than from the kubelet alone");
  }
  return verdict;
}

}  // namespace pulld::simulation
