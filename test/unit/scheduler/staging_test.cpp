// Pulls on a runtime that shows bytes, but no sizes, and cannot resume.

#include "scheduler/plan.hpp"
#include "stages.hpp"
#include "support/catch.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

struct OnCrio : Stages {
  OnCrio() { context.runtime.traits.can_resume = false; }

  void show_staged(Pull& pull, Duration after, const Staged& staged) {
    context.now += after;
    pull.measured.download.update(tuning, {context.now, context.now}, staged);
  }

  Plan walk() { return plan(estimates, table, order(), {}); }

  bool waits_for_disk(const Pull& pull) {
    return std::ranges::any_of(walk().waits, [&pull](const auto& wait) {
      return wait.first == &pull && wait.second.reason == WaitReason::disk_space;
    });
  }
};

TEST_CASE("the bytes that an adopted attempt had staged already are not counted as new") {
  Staging staging;
  const auto gain_at = [&staging](Bytes bytes) {
    return staging.update({}, {.bytes = bytes, .inherited = 900}, 1s, 1s).gained;
  };
  CHECK(gain_at(1000) == 100);
  CHECK(gain_at(1050) == 50);
}

TEST_CASE_METHOD(OnCrio, "a pull with a single-use login keeps its place for a cold cache's time") {
  context.policy.max_parallel = 1;
  context.policy.max_slow = 0;
  Pull& cold = start("cold");
  submit("next");
  cold.verdict = {.health = Health::stalled, .slow = true, .stalled_itself = true};
  show_staged(cold, tuning.risky_reconnect - 1s, {.single_use_login = true});
  CHECK_FALSE(walk().action);
  show_staged(cold, 1s, {.single_use_login = true});
  CHECK(std::get<End>(walk().action.value()).result == PullResult::login_spent);
}

TEST_CASE_METHOD(OnCrio, "a pull that is to run alone waits for the earlier ones only") {
  Pull& full = start("full");
  Pull& earlier = start("earlier");
  context.now += 1s;
  calls.attempt_ended(full, {.outcome = Outcome::disk_full});
  context.now += 1s;
  Pull& later = submit("later");
  CHECK(waits_for_disk(full));
  CHECK(waits_for_disk(later));

  context.now += context.policy.slow_threshold;
  REQUIRE_FALSE(waits_for_disk(later));
  table.apply(Start{&later, Place::slot});
  calls.attempt_ended(earlier, {});
  CHECK_FALSE(waits_for_disk(full));
}

TEST_CASE_METHOD(OnCrio,
                 "no pull starts while the others have staged more than there is room for") {
  show_staged(start("running"), 1s, {.bytes = 60, .streams = 1});
  const Pull& normal = submit("normal");
  const Pull& critical = submit("critical", {.priority = Priority::critical});
  node.disk.temporary_free = GENERATE(59, 60);
  CHECK(waits_for_disk(normal) == (node.disk.temporary_free == 59));
  CHECK_FALSE(waits_for_disk(critical));
}

}  // namespace
}  // namespace pulld::scheduler
