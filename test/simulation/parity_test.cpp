// Promise 8, case by case: each test sends the same pods through pulld and straight to the runtime.

#include <algorithm>

#include "simulation/cases.hpp"

using namespace pulld::simulation;
using pulld::scheduler::Outcome;

namespace {

// How long pulld may keep an error to itself: the kubelet's first back-off, and a margin.
constexpr double error_hold = 15;

struct Sides {
  explicit Sides(const Scenario& scenario)
      : alone{simulate_alone(scenario)}, ours{simulate(scenario)} {}

  void check_as_fast() const {
    CHECK(ours.waits[0].value_or(never) <= 1.1 * alone.waits[0].value() + 10);
  }
  void check_bytes(double factor) const { CHECK(ours.bytes_sent() <= factor * alone.bytes_sent()); }
  void check_cured() const {
    CHECK(ours.waits[0].has_value());
    CHECK(ours.calls.size() == 1);
    CHECK(alone.calls.front().failed());
  }

  Result alone;
  Result ours;
};

}  // namespace

TEST_CASE("a slow manifest is asked for once") {
  const Sides sides{on_each_containerd("slow-manifest")};
  sides.check_as_fast();
  CHECK(sides.ours.requests() == sides.alone.requests());
}

TEST_CASE("a cache that fills before it answers gets its time") {
  const Scenario scenario = on_each_containerd("filling-cache");
  const Sides sides{scenario};
  if (scenario.runtime == Runtime::containerd_1) {
    sides.check_as_fast();
  } else {
    // containerd 2 gives up by itself, and pulld passes that on.
    CHECK(sides.ours.calls[0].ended <= 1.1 * sides.alone.calls[0].ended + 10 + error_hold);
  }
}

TEST_CASE("a dead mirror costs no more than it must") {
  Sides{on_each_containerd("dead-mirror")}.check_as_fast();
}

TEST_CASE("a pause fails no pull, whatever status Range gets") {
  Scenario scenario = on_each_containerd("refused-range");
  scenario.registries[0].range_status = GENERATE(400, 403, 404, 416, 500, 501);
  const Sides sides{scenario};
  CAPTURE(scenario.registries[0].range_status);
  CHECK(sides.ours.waits[0].has_value());
  sides.check_bytes(1.5);
}

TEST_CASE("a cold cache may hiccup") {
  const Sides sides{on_each_containerd("hiccup")};
  sides.check_as_fast();
  sides.check_bytes(1.15);
}

TEST_CASE("an image that can never come whole is not fetched over and over") {
  const char* name = GENERATE("cutting-cache", "always-corrupt");
  const Sides sides{on_each_containerd(name)};
  sides.check_bytes(2.2);
  CHECK(sides.ours.calls.back().outcome == sides.alone.calls.back().outcome);
}

TEST_CASE("an outage holds a pod once and not for each container") {
  const Sides sides{on_each_containerd("outage")};
  CHECK(sides.ours.calls.at(3).ended <= sides.alone.calls.at(3).ended + error_hold + 5);
  CHECK(sides.ours.calls.at(3).outcome == Outcome::transient);
}

TEST_CASE("a throttled sidecar does not hold up the application") {
  const Sides sides{on_each_containerd("throttled-sidecar")};
  CHECK(sides.ours.calls.at(1).ended <= sides.alone.calls.at(1).ended + error_hold);
  CHECK(sides.ours.calls.at(1).succeeded());
}

TEST_CASE("a lasting 429 is not hammered") {
  const Sides sides{on_each_containerd("lasting-429")};
  CHECK(sides.ours.requests() <= 3 * sides.alone.requests());
}

TEST_CASE("a caller that joins a failing pull is answered in bounded time") {
  const Sides sides{on_each_containerd("joining-a-failing-pull")};
  double longest = 0;
  for (const Call& call : sides.ours.calls) longest = std::max(longest, call.ended - call.asked);
  CHECK(longest <= error_hold);
}

TEST_CASE("credentials that expire during a pause cost no bytes") {
  const Sides sides{on_each_containerd("expiring-credentials")};
  CHECK(sides.ours.waits[0].has_value());
  sides.check_bytes(1.15);
}

TEST_CASE("a refusal comes as soon, and is the runtime's own") {
  const char* name = GENERATE("missing-image", "wrong-password");
  const Sides sides{on_each_containerd(name)};
  CHECK(sides.ours.calls[0].outcome == sides.alone.calls[0].outcome);
  CHECK(sides.ours.calls[0].ended <= sides.alone.calls[0].ended + 4);
  CHECK(sides.ours.requests() <= sides.alone.requests());
}

TEST_CASE("a lone pull from a sound registry costs nothing more") {
  const Sides sides{on_each_containerd("plain-pull")};
  CHECK(sides.ours.waits[0].value() == Approx(sides.alone.waits[0].value()).margin(0.05));
  CHECK(sides.ours.requests() == sides.alone.requests());
}

TEST_CASE("a mirror's 404 does not hide a brief 503") {
  Sides{on_each_containerd("hidden-503")}.check_cured();
}

TEST_CASE("a layer that was corrupted once is fetched again") {
  const Sides sides{on_each_containerd("corrupt-once")};
  sides.check_cured();
  CHECK(sides.ours.bytes_sent() <= 44e6);
}

TEST_CASE("a redirect that has run out is replaced") {
  Scenario scenario = on_each_containerd("expired-redirect");
  scenario.images[0].rejection.value().status = GENERATE(400, 403, 404);
  Sides{scenario}.check_cured();
}

TEST_CASE("a token server may fail once") {
  Sides{on_each_containerd("token-fails-once")}.check_cured();
}

TEST_CASE("a brief 429 or 503 is waited out, whichever request gets it") {
  Scenario scenario = on_each_containerd("brief-503");
  Rejection& rejection = scenario.images[0].rejection.value();
  rejection.status = GENERATE(503, 429);
  rejection.stage = GENERATE(Stage::manifest, Stage::token, Stage::layer);
  const Sides sides{scenario};
  CAPTURE(rejection.status, rejection.stage);
  sides.check_cured();
}

TEST_CASE("a connection that is reset every 4 MB gets there") {
  const Sides sides{on_each_containerd("resets")};
  sides.check_cured();
  CHECK(sides.ours.bytes_sent() <= 45e6);
}

TEST_CASE("a pod that joins a pull after a push gets the new image") {
  const Sides sides{on_each_containerd("pushed-tag")};
  // The new image shares its lower half with the old one.
  CHECK(sides.ours.bytes_sent() == Approx(150e6).margin(2e6));
  CHECK(sides.ours.waits[1].value() <= 1.1 * sides.alone.waits[1].value() + 10);
}

TEST_CASE("a tag that moves during a pause fails no pull") {
  const Sides sides{on_each_containerd("pushed-during-a-pause")};
  sides.check_as_fast();
  sides.check_bytes(1.15);
}
