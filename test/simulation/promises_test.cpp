#include <algorithm>
#include <string>

#include "simulation/checks/parity.hpp"
#include "simulation/checks/score.hpp"
#include "simulation/scenarios/random.hpp"
#include "simulation/seeds.hpp"
#include "simulation/shortfalls.hpp"
#include "support/catch.hpp"

using namespace std::chrono_literals;
using namespace pulld;
using namespace pulld::simulation;
using namespace pulld::scheduler;

namespace {

void check_family(std::string_view name, const std::vector<Shortfall>& shortfalls = {}) {
  const auto seeds = family(name).share_of(seed_count());
  const Score scored = score(family(name), from_environment("PULLD_FIRST_SEED", 0), seeds);
  INFO(describe(scored) << "replay with: simulate " << name << " SEED");
  check_promises(scored, seeds, shortfalls);
}

// Whether the sabotage breaks that promise on one of the first seeds that keep it otherwise.
bool breaks(std::string_view name, const std::string& promise, const Hooks& sabotage) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const Scenario scenario = family(name).make(seed);
    if (judge(family(name), scenario, sabotage).broken.contains(promise) &&
        !judge(family(name), scenario).broken.contains(promise)) {
      return true;
    }
  }
  return false;
}

template <class Kind>
Hooks dropping() {
  return {.effects = [](Effects& effects) {
    std::erase_if(effects,
                  [](const Effect& effect) { return std::holds_alternative<Kind>(effect); });
  }};
}

template <class Kind, class Change>
Hooks changing(Change change) {
  return {.effects = [change](Effects& effects) {
    for (Effect& effect : effects) {
      if (auto* found = std::get_if<Kind>(&effect)) change(*found);
    }
  }};
}

}  // namespace

TEST_CASE("the promises hold under random limits and faults") {
  check_family("trouble");
}

TEST_CASE("they hold on CRI-O too") {
  check_family("trouble-crio");
}

TEST_CASE("they hold with prefetches, whose attempts never answer the kubelet") {
  check_family("trouble-ahead");
}

TEST_CASE("a refused resume is followed by an attempt from zero, however it is hidden") {
  const auto [seed, images] = GENERATE(table<std::uint64_t, std::size_t>({
      {9830, 6},  // The inspection that would have shown the partial layer fails.
      {6921, 3},  // Another layer moves, and a dead mirror's error stands in for the refusal.
  }));
  const Scenario scenario = random_trouble_with_prefetches(seed);
  REQUIRE(scenario.images.size() == images);
  CAPTURE(seed);
  CHECK_NOTHROW(simulate(scenario));
}

TEST_CASE("a pulld that only observes changes no call's time, result or traffic") {
  check_family("observing");
  CHECK(breaks("observing", "a call ended at another time than under the kubelet alone",
               {.policy = [](Policy& policy) { policy.max_parallel = 1; }}));
  CHECK(breaks("observing", "a registry saw other traffic than from the kubelet alone",
               {.policy = [](Policy& policy) {
                 policy.observe_only = false;
                 policy.max_slow = 0;
               }}));
}

TEST_CASE("the promises hold across a reload into or out of observe-only mode") {
  check_family("switching");
}

TEST_CASE("promise 8: on unruly registries every image comes, at a bounded cost") {
  check_family(
      "unruly",
      {
          {{"a pod waited too long beside the runtime alone"}, 0.01, "time / allowed", 4.8},
          {{"too many bytes beside the runtime alone"}, 0.003, "bytes / allowed", 1.7},
          {{"too many requests beside the runtime alone"}, 0.001, "requests / allowed", 1.5},
          {{"a pod got an error that the runtime alone spared it"}, 0.0004, "errors / alone", 5},
      });
}

TEST_CASE("promise 10: no flood starves another namespace or a critical pull") {
  check_family("flood", {{{"a flood starved another namespace", "a flood starved a critical pull"},
                          0.008,
                          "wait / allowed",
                          1.8}});
}

TEST_CASE("the promises hold on the rare seeds that once broke one") {
  const auto [seed, images] = GENERATE(table<std::uint64_t, std::size_t>({
      {10'673, 10},   // The runtime goes while nobody waits for an unpack.
      {23'744, 11},   // A healthy pull waits for permits behind a stuck one.
      {91'334, 9},    // The same.
      {48'736, 6},    // Outages leave parts of a layer where Range is refused.
      {115'259, 11},  // So do other pulls.
      {69'227, 1},    // A pull stalls at the same byte each time, and cannot resume.
      {99'669, 10},   // A pull restarts with all its bytes.
      {203'536, 5},   // A resumed pull waits for a layer that a stuck one holds.
      {154'645, 4},   // The same, where Range is refused.
      {110'872, 3},   // The same, under shared permits.
      {12'380, 1},    // The holder of a layer gets its last reconnect as the waiter times out.
      {16'772, 9},    // The same, with many waiters.
  }));
  const Scenario scenario = random_limits(seed);
  // Other draws would give these seeds other scenarios, which show nothing.
  REQUIRE(scenario.images.size() == images);
  CAPTURE(seed);
  CHECK_NOTHROW(simulate(scenario));
}

TEST_CASE("the simulation catches a broken scheduler") {
  CHECK(breaks("trouble", "more pulls are in flight than the limit allows",
               {.policy = [](Policy& policy) { policy.max_parallel.reset(); }}));
  CHECK(breaks("trouble", "a pull started without a token",
               {.policy = [](Policy& policy) { ++policy.rate.burst; }}));
  CHECK(breaks("trouble", "a healthy pull failed",
               {.policy = [](Policy& policy) { policy.progress_timeout = 1s; }}));
  CHECK(breaks("trouble", "a caller timed out early",
               {.policy = [](Policy& policy) { policy.pull_timeout /= 2; }}));
  CHECK(breaks("trouble", "a caller got another's pull",
               {.request = [](Request& request) { request.merge_key = request.image; }}));
  CHECK(breaks("trouble", "a tag was resolved before its caller asked",
               {.request = [](Request& request) { request.by_digest = true; }}));
  CHECK(breaks("trouble", "credentials reached an event",
               {.request = [](Request& request) { request.image = request.merge_key; }}));
  CHECK(breaks("trouble", "a caller was never answered", dropping<Answer>()));
  CHECK(breaks("trouble", "a pull was never released", dropping<Release>()));
}

TEST_CASE("the simulation catches a scheduler that does harm") {
  CHECK(breaks("unruly", "a pod waited too long beside the runtime alone",
               {.policy = [](Policy& policy) { policy.rate = {.qps = 0.02, .burst = 1}; }}));
  CHECK(breaks("unruly", "too many bytes beside the runtime alone",
               changing<StartAttempt>([](StartAttempt& start) { start.from_zero = true; })));

  Scenario scenario{.policy = adaptive_policy()};
  scenario.add(0, 10).tries = 2;
  const Result alone = simulate_alone(scenario);
  const auto verdict_on = [&](const Result& ours) {
    return compare_with_runtime_alone(scenario, alone, ours).broken;
  };
  CHECK(verdict_on(alone).empty());

  // Reruns of the runtime alone excuse luck, and nothing more.
  Scenario shared_permits = scenario;
  shared_permits.runtime = Runtime::containerd_2;
  const Result prompt = simulate_alone(shared_permits);
  const auto later_by = [&](double seconds) {
    Result late = prompt;
    late.calls[0].ended += seconds;
    return compare_with_runtime_alone(shared_permits, prompt, late).broken;
  };
  CHECK(later_by(10).empty());
  CHECK(later_by(11).contains("a pod waited too long beside the runtime alone"));

  Result hammering = alone;
  hammering.traffic[0].requests = 3 * alone.requests() + 1;
  CHECK(verdict_on(hammering).contains("too many requests beside the runtime alone"));

  Scenario failing = scenario;
  failing.images[0].rejection = {.times = 1};
  CHECK(verdict_on(simulate_alone(failing))
            .contains("a pod got an error that the runtime alone spared it"));
  failing.images[0].rejection->times = 2;
  CHECK(
      verdict_on(simulate_alone(failing)).contains("an image that came alone did not with pulld"));
}

// Otherwise a seed could break the promise by luck, whatever the scheduler did.
TEST_CASE("a proxy that only delays each call for a moment keeps promise 8") {
  const std::string name = GENERATE("unruly", "workload", "workload-2.1");
  for (std::uint64_t seed = 0; seed < seed_count() / 5; ++seed) {
    const Scenario scenario = family(name).make(seed);
    Scenario delayed = scenario;
    delayed.costs.overhead += 0.01;
    for (Pod& pod : delayed.pods) pod.at += 0.05;
    const Parity parity =
        compare_with_runtime_alone(scenario, simulate_alone(scenario), simulate_alone(delayed));
    CAPTURE(name, seed, parity.broken);
    CHECK(parity.broken.empty());
  }
}

TEST_CASE("the simulation catches a scheduler that lets a flood win") {
  const Hooks first_come_first_served{
      .policy = [](Policy& policy) { policy.order = PullOrder::arrival; },
      .request =
          [](Request& request) {
            request.pod_namespace = "all";
            request.priority = Priority::normal;
          }};
  CHECK(breaks("flood", "a flood starved another namespace", first_come_first_served));
  CHECK(breaks("flood", "a flood starved a critical pull", first_come_first_served));
  CHECK(breaks("flood", "one namespace filled the queue for another", first_come_first_served));
  CHECK(breaks("flood", "a caller was turned away from a queue that had room",
               {.request = [](Request& request) { request.bytes *= 2; }}));
}
