// The model alone, against what containerd 1.6.20 was measured to do on the same registries.

#include <algorithm>

#include "simulation/checks/score.hpp"
#include "simulation/model/node.hpp"
#include "simulation/model/world.hpp"
#include "simulation/scenarios/named.hpp"
#include "simulation/scenarios/races.hpp"
#include "support/catch.hpp"

using namespace pulld::simulation;
using pulld::scheduler::Outcome;

namespace {

Result alone(std::string_view name) {
  return simulate_alone(named(name, Runtime::containerd_1));
}

}  // namespace

TEST_CASE("the model takes as long as containerd on slow registries") {
  CHECK(alone("filling-cache").waits[0].value() == Approx(211).margin(1));
  CHECK(alone("slow-manifest").waits[0].value() == Approx(49).margin(1));
  CHECK(alone("dead-mirror").waits[0].value() == Approx(121).margin(1));
  CHECK(alone("throttled-sidecar").calls.at(1).ended == Approx(0.8).margin(0.1));
  CHECK(alone("outage").calls.at(3).ended == Approx(0.1).margin(0.1));
}

TEST_CASE("the model is within a tenth of a real kubelet, serial and unlimited") {
  const auto [name, serial, unlimited] = GENERATE(table<std::string, double, double>({
      {"equal-large", 15.6, 22.7},
      {"small-behind-large", 25.7, 11.4},
      {"far-registry", 18.6, 4.1},
      {"replicas", 11.3, 8.8},
      {"node-boot", 28.7, 13.2},
  }));
  CAPTURE(name);
  const Race& race = *std::ranges::find(races(), name, &Race::name);
  CHECK(kubelet_mean_wait(race, 1) == Approx(serial).epsilon(0.1));
  CHECK(kubelet_mean_wait(race, std::nullopt) == Approx(unlimited).epsilon(0.1));
}

TEST_CASE("the model asks as often as containerd, and gets as much") {
  CHECK(alone("cutting-cache").bytes_sent() == Approx(120e6));
  CHECK(alone("lasting-429").requests() == 18);
}

TEST_CASE("the model fails as containerd does") {
  CHECK(alone("hidden-503").calls.at(0).outcome == Outcome::not_found);
  CHECK(alone("corrupt-once").calls.at(0).outcome == Outcome::corrupt);
  CHECK(alone("expired-redirect").calls.at(0).outcome == Outcome::forbidden);
  CHECK(alone("resets").calls.at(0).outcome == Outcome::transient);
  CHECK(alone("wrong-password").calls.at(0).outcome == Outcome::unauthorized);
}

TEST_CASE("without a lease a failed attempt loses what it fetched") {
  Scenario scenario = named("corrupt-once", Runtime::containerd_1);
  scenario.pods[0].tries = 2;
  const Result result = simulate_alone(scenario);
  CHECK(result.calls.at(1).succeeded());
  CHECK(result.bytes_sent() == Approx(40e6));
}

TEST_CASE("the model's kubelet goes on after an error, and backs off for each image") {
  Scenario scenario = named("throttled-sidecar", Runtime::containerd_1);
  scenario.pods[0].tries = 4;
  const std::vector<Call> calls = simulate_alone(scenario).calls;
  REQUIRE(calls.size() == 5);
  CHECK(calls[1].asked == calls[0].ended);
  CHECK(calls[1].succeeded());
  CHECK(calls[2].asked - calls[0].ended == Approx(10));
  CHECK(calls[3].asked - calls[2].ended == Approx(20));
  CHECK(calls[4].asked - calls[3].ended == Approx(40));
}

TEST_CASE("the model's kubelet serves in order of arrival, within its slots") {
  Scenario scenario;
  for (const double megabytes : {400, 400, 4}) scenario.add(0, megabytes);
  CHECK(simulate_alone(scenario, 1).waits[2].value() > 20);
  CHECK(simulate_alone(scenario, 1).waits[0].value() < 12);
  CHECK(simulate_alone(scenario, 2).waits[0].value() > 20);
  CHECK(simulate_alone(scenario, 5).waits[2].value() < 1);
}

TEST_CASE("on containerd 2 three stuck layers block every other pull") {
  Scenario scenario;
  scenario.add(0, 30, Fault::stall, 3).leaves_at = 60;
  scenario.add(2, 1);
  CHECK(simulate_alone(scenario).wait(1) < 1);
  scenario.runtime = Runtime::containerd_2;
  CHECK(simulate_alone(scenario).wait(1) == Approx(58).margin(0.5));
  scenario.permits = 4;
  CHECK(simulate_alone(scenario).wait(1) < 1);
}

TEST_CASE("a pull whose base is locked fetches nothing, and then takes the base over") {
  Scenario scenario;
  scenario.add(0, 40, Fault::stall, 1).leaves_at = 20;
  scenario.add(2, 400);
  scenario.images[1].layers[0] = scenario.images[0].layers[0];
  // Its own 200 MB take 5 s, and start only once the other pull has gone.
  CHECK(simulate_alone(scenario).wait(1) > 18 + 5);
  CHECK(simulate_alone(scenario).wait(1) < 18 + 8);
}

TEST_CASE("offsets move in steps of 1 MiB, a stop writes the rest, and a resume hashes it again") {
  Scenario scenario{.link_rate = 1e6, .costs = {.rehash_rate = 1e6}};
  scenario.add_image(10, Fault::none, 1);
  Node node{scenario};
  std::vector<Node::Ending> endings;
  const auto offset_at = [&](double time) {
    for (double next = 0; next < time;) {
      next = std::min(time, node.settle(endings));
      node.advance_to(next);
    }
    return static_cast<double>(node.inspect(1).value().layers.at(0).offset);
  };
  node.start(1, {.leased = true});
  CHECK(offset_at(2.7) == 2 << 20);
  node.stop(1);
  const double kept = offset_at(3);
  CHECK(kept == Approx(2.56e6).margin(0.01e6));
  node.start(1, {.leased = true});
  CHECK(offset_at(6.5) == kept);
  CHECK(offset_at(7) == kept + (1 << 20));
}

TEST_CASE("a seed always gives the same run") {
  for (const Family& each : families()) {
    CHECK(describe(score(each, 0, 10)) == describe(score(each, 0, 10)));
  }
}
