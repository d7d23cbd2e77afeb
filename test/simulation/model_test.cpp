// The model alone, against what containerd 1.6.20 was measured to do on the same registries.

#include "simulation/checks/score.hpp"
#include "simulation/model/world.hpp"
#include "simulation/scenarios/named.hpp"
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

TEST_CASE("a seed always gives the same run") {
  for (const Family& each : families()) {
    CHECK(describe(score(each, 0, 10)) == describe(score(each, 0, 10)));
  }
}
