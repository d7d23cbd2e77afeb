// The bounds here are those that docs/scheduling.md states.

#include "simulation/model/world.hpp"
#include "support/catch.hpp"

using namespace std::chrono_literals;
using namespace pulld;
using namespace pulld::simulation;
using namespace pulld::scheduler;

namespace {

constexpr int adaptive = -1;
constexpr int unlimited = 0;

Policy mode(int slots) {
  if (slots == adaptive) return adaptive_policy();
  return fixed_policy(slots == unlimited ? std::nullopt : std::optional{slots});
}

// Stuck images from time 0, then one healthy image of 10 MB. Returns that one's wait.
// The stuck ones are given up `patience` after it arrives.
double wait_behind(Scenario scenario, int stuck, Fault fault, double arrives, double patience) {
  for (int i = 0; i < stuck; ++i) scenario.add(0.01 * i, 20, fault).leaves_at = arrives + patience;
  scenario.add(arrives, 10);
  return simulate(scenario).waits.back().value();
}

}  // namespace

TEST_CASE("stuck images that came earlier delay a healthy one by seconds, however many") {
  const int slots = GENERATE(1, 2, 5, unlimited, adaptive);
  const auto fault = GENERATE(Fault::stall, Fault::mute, Fault::trickle);
  const int stuck = GENERATE(1, 5, 30);
  const double arrives = GENERATE(1, 4, 20, 70);
  CAPTURE(slots, fault, stuck, arrives);
  CHECK(wait_behind({.policy = mode(slots)}, stuck, fault, arrives, 8) <= 7);
}

TEST_CASE("under shared permits each stuck image adds at most 3 s to that") {
  const int slots = GENERATE(1, 2, 5, unlimited, adaptive);
  const auto fault = GENERATE(Fault::stall, Fault::mute, Fault::trickle);
  const int stuck = GENERATE(1, 5, 30);
  const double arrives = GENERATE(1, 4, 20, 70);
  CAPTURE(slots, fault, stuck, arrives);
  const Scenario scenario{.policy = mode(slots), .runtime = Runtime::containerd_2};
  const double bound = 7 + 3 * stuck;
  CHECK(wait_behind(scenario, stuck, fault, arrives, bound + 1) <= bound);
}

TEST_CASE("each stuck image that comes just after a healthy one delays it by at most 3.5 s") {
  const int slots = GENERATE(1, 2, adaptive);
  const auto fault = GENERATE(Fault::stall, Fault::mute, Fault::trickle);
  const auto runtime = GENERATE(Runtime::containerd_1, Runtime::containerd_2);
  CAPTURE(slots, fault, runtime);
  Scenario scenario{.policy = mode(slots), .runtime = runtime};
  for (int i = 0; i < 11; ++i) {
    scenario.add(0.01 * i, 20, i == 2 ? Fault::none : fault).leaves_at = 200;
  }
  CHECK(simulate(scenario).waits.at(2).value() <= 7 + 3.5 * 8);
}

TEST_CASE("a pull that hangs among healthy ones makes nothing flap, and idles the link briefly") {
  Scenario scenario{.policy = adaptive_policy(), .link_rate = GENERATE(5e6, 10e6, 40e6)};
  const double megabytes = scenario.link_rate / 1e6;
  const double hangs_at = GENERATE(0.5, 1.0, 2.0, 2.5);
  scenario.add(0, 10 * megabytes);
  scenario.add(hangs_at, 1.2 * megabytes, Fault::stall).leaves_at = 60;
  for (const double at : {3, 5, 7}) scenario.add(at, (at == 5 ? 1.2 : 0.6) * megabytes);
  CAPTURE(scenario.link_rate, hangs_at);
  const Result result = simulate(scenario);
  for (const Image& image : scenario.images) {
    if (!image.stuck()) CHECK(result.times<event::Paused>(image.name).size() <= 4);
  }
  CHECK(result.waits[0].value() < result.bytes_sent() / scenario.link_rate + 4);
}

TEST_CASE("a small image that waits for its first byte holds a large one back for a moment only") {
  Scenario scenario{.policy = adaptive_policy()};
  scenario.add(0, 5, Fault::cold);
  scenario.images[0].delay = 30;
  scenario.add(GENERATE(0.0, 0.2, 1.0), 200);
  CHECK(simulate(scenario).waits[1].value() < 6.5);
}

TEST_CASE("without progress data a stuck image gives up its slot at the threshold") {
  Scenario scenario{.policy = mode(1), .runtime = Runtime::without_progress};
  scenario.policy.slow_threshold = 10s;
  for (int stuck = 1; stuck <= scenario.policy.max_slow; ++stuck) {
    CHECK(wait_behind(scenario, stuck, Fault::stall, 1, 60) == Approx(10 * stuck).margin(1));
  }
}

TEST_CASE("without progress data a pull is stopped only after 15 minutes, and for another") {
  Scenario scenario{.policy = mode(1), .runtime = Runtime::without_progress};
  for (int i = 0; i < 4; ++i) scenario.add(i, 20, Fault::stall).leaves_at = 3000;
  CHECK(simulate(scenario).times<event::Paused>().empty());

  scenario.add(5, 10);
  const Result result = simulate(scenario);
  CHECK(result.times<event::Paused>().at(0) == Approx(900).margin(1));
  CHECK(result.waits.back().value() < 900);
}

TEST_CASE("a dead connection is replaced, and no byte is fetched twice") {
  const int slots = GENERATE(1, adaptive);
  const auto runtime = GENERATE(Runtime::containerd_1, Runtime::containerd_2);
  Scenario scenario{.policy = mode(slots), .runtime = runtime};
  scenario.add(0, 40, Fault::stall_once);
  const Result result = simulate(scenario);
  CHECK(result.waits[0].value() < 5);
  CHECK(result.bytes_sent() == Approx(40e6));
}

TEST_CASE("a hopeless pull is retried ever more patiently, and fails at the progress timeout") {
  const auto fault = GENERATE(Fault::stall, Fault::mute);
  Scenario scenario{.policy = mode(1)};
  scenario.add(0, 20, fault);
  const Result result = simulate(scenario);
  CHECK(std::get<event::Finished>(result.events.back().event.what).result ==
        PullResult::no_progress);
  CHECK(result.events.back().at == Approx(300).margin(6));

  const auto starts = result.times<event::Started>();
  // A pull that has shown nothing holds nothing that another needs, so it is left to wait.
  CHECK((starts.size() > 1) == (fault == Fault::stall));
  for (std::size_t i = 2; i < starts.size(); ++i) {
    CHECK(starts[i] - starts[i - 1] > 1.5 * (starts[i - 1] - starts[i - 2]));
  }
}

TEST_CASE("fetching lost bytes again is not progress, and not a lack of it either") {
  Scenario scenario{.policy = mode(1)};
  scenario.policy.progress_timeout = 10s;
  scenario.registries[0].range = Range::refused;
  scenario.add(0, 2000);
  scenario.add(30, 10).priority = Priority::critical;

  SECTION("a healthy pull outlasts the timeout") {
    const Result result = simulate(scenario);
    CHECK(result.bytes_sent() > 3000e6);
    CHECK(result.waits[0].has_value());
  }
  SECTION("a stuck one still fails") {
    scenario.images[0].fault = Fault::stall;
    const Result result = simulate(scenario);
    CHECK_FALSE(result.times<event::Retrying>("image0").empty());
    CHECK_FALSE(result.waits[0].has_value());
  }
}

TEST_CASE("the progress timeout stands still while pulld holds a pull back") {
  Scenario scenario{.policy = mode(1)};
  scenario.policy.progress_timeout = 5s;
  scenario.add(0, 2000);
  scenario.add(1, 1000);
  const Result result = simulate(scenario);
  CHECK(result.waits[0].value() > 70);
  CHECK(result.waits[1].value() < 30);
}

TEST_CASE("what only looks like a stall is not interrupted") {
  const auto runtime = GENERATE(Runtime::containerd_1, Runtime::containerd_2);
  Scenario scenario{.policy = mode(GENERATE(1, 2, adaptive)), .runtime = runtime};
  CAPTURE(runtime, scenario.policy.max_parallel.value());
  const auto check_undisturbed = [&] {
    const Result result = simulate(scenario);
    CHECK(result.times<event::Paused>().empty());
    CHECK(result.mean_wait() > 15);
  };
  SECTION("a long unpack") {
    scenario.unpack_rate = 1e6;
    scenario.add(0, 800);
    check_undisturbed();
  }
  SECTION("a slow link") {
    scenario.link_rate = 200e3;
    scenario.add(0, 30, Fault::none, 3);
    check_undisturbed();
  }
  SECTION("a cold cache") {
    scenario.add(0, 30, Fault::cold);
    // containerd 2 gives up by itself after 30 s.
    scenario.images[0].delay = runtime == Runtime::containerd_1 ? 35 : 28;
    check_undisturbed();
  }
  SECTION("a layer that another pull holds") {
    scenario.policy.max_parallel = 2;
    scenario.add(0, 800);
    scenario.add(1, 800);
    scenario.images[1].layers = scenario.images[0].layers;
    scenario.images[1].layers.push_back({"top", 1e6});
    check_undisturbed();
  }
}

TEST_CASE("a pull blocked on a stuck pull's layer takes the layer over") {
  Scenario scenario{.policy = mode(GENERATE(1, 2, adaptive))};
  scenario.add(0, 20, Fault::stall).leaves_at = 100;
  scenario.add(1, 20);
  scenario.images[1].layers[0] = scenario.images[0].layers[0];
  CHECK(simulate(scenario).waits[1].value() < 5);
}

TEST_CASE("transient errors are retried, and cool down only their own registry") {
  Scenario scenario{.policy = mode(GENERATE(1, adaptive))};
  scenario.registries.resize(2);
  scenario.add(0, 10).tries = 3;
  scenario.images[0].rejection = {.status = 429, .period = {0, 20}};
  scenario.add(10, 10);
  scenario.images[1].registry = 1;
  const Result result = simulate(scenario);
  CHECK(result.waits[0].value() < 1.1 * simulate_alone(scenario).waits[0].value() + 15);
  CHECK(result.times<event::Started>("image0").size() < 12);
  CHECK(result.waits[1].value() < 0.6);
}

TEST_CASE("poor inspections cost a healthy pull neither its time nor its bytes") {
  const auto runtime = GENERATE(Runtime::containerd_1, Runtime::containerd_2);
  Scenario scenario{.policy = mode(GENERATE(1, adaptive)), .runtime = runtime};
  scenario.policy.progress_timeout = 10s;
  scenario.add(0, 1200);
  SECTION("they come late") {
    scenario.inspections.late_chance = 1;
    scenario.inspections.late_delay = 8;
  }
  SECTION("some fail") {
    scenario.inspections.failure_chance = 0.5;
  }
  SECTION("all fail for longer than the progress timeout") {
    scenario.inspections.blind = {{GENERATE(0.0, 5.0), 25}};
  }
  SECTION("the disk use of a long unpack takes a minute to measure") {
    scenario.unpack_rate = 5e6;
    scenario.inspections.usage_period = 60;
  }
  const Result result = simulate(scenario);
  CHECK(result.times<event::Started>().size() == 1);
  CHECK(result.waits[0].value() == Approx(simulate_alone(scenario).waits[0].value()).margin(0.1));
}

TEST_CASE("with no progress timeout a pull waits for the runtime however long it stays away") {
  Scenario scenario{.policy = mode(1), .outages = {{1, 3600}}};
  scenario.policy.progress_timeout = 0s;
  scenario.add(0, 100);
  CHECK(simulate(scenario).waits[0].value() < 3605);
}
