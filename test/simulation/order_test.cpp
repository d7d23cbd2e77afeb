#include "simulation/model/world.hpp"
#include "support/catch.hpp"

using namespace pulld;
using namespace pulld::simulation;
using namespace pulld::scheduler;

namespace {

Scenario serial_or_adaptive() {
  const bool adaptive = GENERATE(false, true);
  const auto runtime = GENERATE(Runtime::containerd_1, Runtime::containerd_2);
  UNSCOPED_INFO("adaptive " << adaptive << ", runtime " << static_cast<int>(runtime));
  return {.policy = adaptive ? adaptive_policy() : fixed_policy(1), .runtime = runtime};
}

}  // namespace

TEST_CASE("a small image overtakes a large one, which loses no bytes") {
  Scenario scenario = serial_or_adaptive();
  scenario.add(0, 800);
  scenario.add(2, 8);
  const Result result = simulate(scenario);
  CHECK(result.waits[1].value() < 1);
  CHECK(result.bytes_sent() < 810e6);  // A cancel loses the bytes in flight.
}

TEST_CASE("in arrival order it waits") {
  Scenario scenario{.policy = fixed_policy(1)};
  scenario.policy.order = PullOrder::arrival;
  scenario.add(0, 800);
  scenario.add(2, 8);
  CHECK(simulate(scenario).waits[1].value() > 18);
}

TEST_CASE("equal images finish one after another, on any link") {
  Scenario scenario = serial_or_adaptive();
  scenario.link_rate = GENERATE(200e3, 5e6, 100e6, 500e6);
  scenario.unpack_rate = 20 * scenario.link_rate;
  const double each = 120;
  for (int i = 0; i < 4; ++i) scenario.add(0.1 * i, each * scenario.link_rate / 1e6);
  CAPTURE(scenario.link_rate);
  CHECK(simulate(scenario).mean_wait() < 1.25 * 2.5 * each);
}

TEST_CASE("a pull that is nearly done is not paused") {
  Scenario scenario = serial_or_adaptive();
  scenario.add(0, 200);
  scenario.add(4.9, 1);
  CHECK(simulate(scenario).times<event::Paused>().empty());
}

TEST_CASE("many waiting pods outweigh a somewhat smaller image") {
  Scenario scenario = serial_or_adaptive();
  scenario.add(0, 200);
  scenario.add(0.1, 400);
  scenario.pods.resize(11, scenario.pods.back());
  const Result result = simulate(scenario);
  CHECK(result.waits[1].value() < result.waits[0].value());
}

TEST_CASE("a critical pull goes first and a background pull last, whatever their sizes") {
  Scenario scenario = serial_or_adaptive();
  scenario.add(0, 200).priority = Priority::background;
  scenario.add(1, 400);
  scenario.add(2, 800).priority = Priority::critical;
  const Result result = simulate(scenario);
  CHECK(result.waits[2].value() < 23);
  CHECK(result.waits[1].value() > result.waits[2].value());
  CHECK(result.waits[0].value() > result.waits[1].value());
}

TEST_CASE("one namespace's hundred images do not hold up another's one") {
  Scenario scenario = serial_or_adaptive();
  for (int i = 0; i < 100; ++i) scenario.add(0.001 * i, 20).pod_namespace = "busy";
  scenario.add(5, 40).pod_namespace = "quiet";
  CHECK(simulate(scenario).waits.back().value() < 10);
  CHECK(simulate_alone(scenario, 5).waits.back().value() > 40);
}

TEST_CASE("nothing starves behind an endless stream of better pulls") {
  Scenario scenario = serial_or_adaptive();
  scenario.add(0, 200).priority = GENERATE(Priority::normal, Priority::background);
  for (int i = 0; i < 400; ++i) scenario.add(2 * i, 100);
  scenario.ends_with_pod = 0;
  CHECK(simulate(scenario).waits[0].value() < 330);
}

TEST_CASE("a registry that cannot resume does not have its download thrown away again and again") {
  Scenario scenario = serial_or_adaptive();
  scenario.registries[0].range = GENERATE(Range::ignored, Range::refused);
  scenario.add(0, 800);
  for (int i = 1; i <= 12; ++i) scenario.add(3 * i, 8);
  const Result result = simulate(scenario);
  CHECK(result.bytes_sent() < 1.4 * 896e6);
}

TEST_CASE("auto widens at once when each connection is capped") {
  // The shared limit of containerd 2 is lifted, which pulld has to notice.
  const auto runtime = GENERATE(Runtime::containerd_1, Runtime::containerd_2);
  Scenario scenario{.policy = adaptive_policy(), .runtime = runtime, .permits = 48};
  scenario.link_rate = 100e6;
  scenario.registries[0] = {.latency = 0.15, .stream_rate = 2e6};
  for (int i = 0; i < 10; ++i) scenario.add(0.1 * i, 40);
  CHECK(simulate(scenario).mean_wait() < 1.15 * simulate_alone(scenario, std::nullopt).mean_wait());
}

TEST_CASE("a slow registry's pull runs beside a fast one's") {
  Scenario scenario{.policy = adaptive_policy()};
  scenario.registries.push_back({.total_rate = 2e6});
  scenario.add(0, 40);
  scenario.images[0].registry = 1;
  scenario.add(1, 760);
  const Result result = simulate(scenario);
  CHECK(result.waits[0].value() < 23);
  CHECK(result.waits[1].value() < 23);
}

TEST_CASE("the next download starts while the last one unpacks") {
  Scenario scenario{.policy = adaptive_policy(), .unpack_rate = 40e6};
  for (int i = 0; i < 2; ++i) scenario.add(0, 400, Fault::none, 1);
  const Result result = simulate(scenario);
  CHECK(result.times<event::Finished>().back() < 31);
}

TEST_CASE("where unpacking is the narrower path, images unpack in turn and keep the cores busy") {
  Scenario scenario{.policy = adaptive_policy(), .link_rate = 500e6, .unpack_rate = 80e6};
  scenario.cores = GENERATE(2, 4, 16);
  for (int i = 0; i < 4; ++i) scenario.add(0.1 * i, 800, Fault::none, 4);
  CAPTURE(scenario.cores);
  CHECK(simulate(scenario).mean_wait() < 1.02 * best_kubelet_wait(scenario));
}

TEST_CASE("a small image does not wait for a long unpack") {
  Scenario scenario{
      .policy = adaptive_policy(), .link_rate = 500e6, .unpack_rate = 80e6, .cores = 2};
  scenario.add(0, 4000);
  scenario.add(15, 100);
  CHECK(simulate(scenario).waits[1].value() < 3.5);
}
