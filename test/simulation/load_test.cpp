// Promise 10, case by case, and pulls that share a layer or a caller.

#include <algorithm>

#include "simulation/cases.hpp"
#include "simulation/checks/fairness.hpp"

using namespace pulld::simulation;
using namespace pulld::scheduler;

namespace {

double wait_of_first_pod(std::string_view name) {
  return simulate(on_each_containerd(name)).waits[0].value_or(never);
}

double longest_wait(const Result& result, std::size_t first_pods) {
  double longest = 0;
  for (std::size_t i = 0; i < first_pods; ++i) {
    longest = std::max(longest, result.waits.at(i).value_or(never));
  }
  return longest;
}

const Call& call_of(const Result& result, std::size_t pod) {
  return *std::ranges::find(result.calls, pod, &Call::pod);
}

}  // namespace

TEST_CASE("a critical pull outlives a dead connection while others want every token") {
  CHECK(wait_of_first_pod("critical-dead-connection") <= 15);
}

TEST_CASE("images that are present do not starve another namespace") {
  CHECK(wait_of_first_pod("always-pods") <= 12);
}

TEST_CASE("a stream of mute images does not starve another namespace") {
  CHECK(wait_of_first_pod("mute-stream") <= 25);
}

TEST_CASE("a stream of missing images does not leave the link idle") {
  CHECK(wait_of_first_pod("missing-stream") <= 25);
}

TEST_CASE("one namespace cannot fill the queue for the others") {
  const Result result = simulate(on_each_containerd("full-queue"));
  CHECK(result.waits[0].value_or(never) <= 5);
  CHECK(std::ranges::count(result.calls, PullResult::queue_full, &Call::result) > 60);
}

TEST_CASE("a flood from 9,900 namespaces is queued, with few events for each pull") {
  const Result result = simulate(on_each_containerd("many-namespaces"));
  CHECK(std::ranges::count_if(result.calls, &Call::failed) == 0);
  CHECK(result.events.size() <= 5 * result.calls.size());
}

TEST_CASE("a backlog of a thousand pulls holds up no other namespace") {
  Scenario scenario = on_each_containerd("backlog");
  if (GENERATE(false, true)) scenario.policy = fixed_policy(1);
  CHECK(longest_wait(simulate(scenario), 2) <= 8);
}

TEST_CASE("an image of 120 layers is fetched once") {
  const Result result = simulate(on_each_containerd("deep-image"));
  CHECK(result.bytes_sent() <= 1.1 * 122e6);
  CHECK(longest_wait(result, 2) < never);
}

TEST_CASE("a runtime that hangs for longer than the progress timeout fails no pull") {
  CHECK(longest_wait(simulate(on_each_containerd("frozen-runtime")), 11) <= 40);
}

TEST_CASE("a storm of hang-ups and restarts keeps the bytes") {
  const Result result = simulate(on_each_containerd("restarts"));
  CHECK(result.bytes_sent() <= 1.25 * 240e6);
  CHECK(longest_wait(result, 8) <= 40);
}

TEST_CASE("a pull outlives a restart of the runtime, with its bytes") {
  const Result result = simulate(on_each_containerd("runtime-restart"));
  CHECK(result.waits[0].value_or(never) <= 20);
  CHECK(result.bytes_sent() <= 1.05 * 100e6);
}

TEST_CASE("a pre-pull outlives a disk that was full for a moment") {
  CHECK(wait_of_first_pod("full-disk") <= 3 + 25);
}

TEST_CASE("a layer that is stuck outside pulld blocks no other image") {
  CHECK(wait_of_first_pod("stuck-outside") <= 7);
}

TEST_CASE("a pull behind a layer that is stuck outside pulld ends at the progress timeout") {
  const Result result = simulate(on_each_containerd("blocked-outside"));
  CHECK(call_of(result, 0).ended - call_of(result, 0).asked <= 30);
  CHECK(call_of(result, 0).result == PullResult::no_progress);
}

TEST_CASE("pulls that share a stuck layer fail together") {
  const Result result = simulate(on_each_containerd("shared-stuck-layer"));
  CHECK(std::ranges::max(result.calls, {}, &Call::ended).ended <= 35);
  CHECK(std::ranges::all_of(result.calls, &Call::failed));
}

TEST_CASE("joining another namespace's pull does not mean joining its backlog") {
  const auto images_ahead = [](const Scenario& scenario) {
    const Result result = simulate(scenario);
    return std::ranges::count_if(result.calls, &Call::succeeded) / 3;
  };
  Scenario scenario = on_each_containerd("joining-a-backlog");
  const auto with_the_join = images_ahead(scenario);
  scenario.pods.pop_back();
  CHECK(with_the_join <= images_ahead(scenario) + 5);
}

TEST_CASE("a pull's success is credited to a pod that got the image") {
  const Result result = simulate(on_each_containerd("first-caller-leaves"));
  const Event& last = result.events.back().event;
  CHECK(last.pod_namespace == "shop");
  CHECK(std::get<event::Finished>(last.what).result == PullResult::success);
}

TEST_CASE("background pulls get their share by what they use, however small they are") {
  // Together they need 5 s of the link, and have a seventeenth of it.
  CHECK(longest_wait(simulate(on_each_containerd("small-background-pulls")), 20) <= 150);
}

TEST_CASE("the turns of a background pull are long enough to fetch something") {
  const Scenario scenario = on_each_containerd("large-background-pull");
  const Result result = simulate(scenario);
  CHECK(result.waits[0].value_or(never) <= fair_wait(scenario, scenario.pods[0], Priority::normal));
  const auto attempts = static_cast<double>(result.times<event::Started>("image0").size());
  CHECK(result.traffic[0].bytes / attempts >= 10e6);
}

TEST_CASE("the turn of a background pull holds up no critical pull") {
  CHECK(longest_wait(simulate(on_each_containerd("critical-among-background")), 20) <= 5);
}

TEST_CASE("a caller that joins an old pull gets its own imagePullTimeout") {
  const Result result = simulate(on_each_containerd("late-joiner"));
  CHECK(call_of(result, 0).succeeded());
  CHECK(call_of(result, 1).result == PullResult::timeout);
  CHECK(call_of(result, 1).ended == Approx(20).margin(0.1));
}

TEST_CASE("a reload's new limits reach the pulls that wait") {
  CHECK(longest_wait(simulate(on_each_containerd("raised-limit")), 5) <= 7);
}
