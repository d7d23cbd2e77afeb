#include "scheduler/judge.hpp"

#include "stages.hpp"
#include "support/catch.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr Bytes size = gibibyte;

struct Judged : Stages {
  const Verdict& look(Pull& pull, Duration after, const Layers& layers,
                      const Pull* holder = nullptr) {
    table.record(pull, judge(estimates, show(pull, after, layers), holder));
    return pull.verdict;
  }

  // Shows more steps of the pull's one layer.
  const Verdict& steps(Pull& pull, int count, Duration each) {
    for (int i = 0; i < count; ++i) {
      const Bytes offset = pull.download().layers()[0].offset + step_bytes;
      look(pull, each, {fetching(pull.image, size, offset)});
    }
    return pull.verdict;
  }

  const Verdict& silence(Pull& pull, Duration time, const Pull* holder = nullptr) {
    const Layers same{fetching(pull.image, size, pull.download().layers()[0].offset)};
    for (Duration left = time; left > 0s; left -= step_time) look(pull, step_time, same, holder);
    return pull.verdict;
  }
};

TEST_CASE_METHOD(Judged, "a pull resolves, downloads and unpacks") {
  Pull& pull = start("a");
  CHECK(look(pull, 1ms, {}).phase == Phase::resolving);
  CHECK(look(pull, 1ms, {fetching("a", size)}).phase == Phase::downloading);
  CHECK(look(pull, 1ms, {fetching("a", size, size)}).phase == Phase::unpacking);
}

TEST_CASE_METHOD(Judged, "a download that falls silent lags, then stalls, and may recover") {
  Pull& pull = downloading("a", size);
  measure_link();
  CHECK(steps(pull, 5, step_time).health == Health::healthy);

  CHECK(silence(pull, tuning.silence - step_time).health == Health::lagging);
  CHECK_FALSE(pull.verdict.slow);
  CHECK(silence(pull, step_time).health == Health::stalled);
  CHECK(pull.verdict.slow);
  CHECK(pull.verdict.without_progress == tuning.silence);

  CHECK(steps(pull, 10, step_time).health == Health::healthy);
  CHECK_FALSE(pull.verdict.slow);
  CHECK(pull.verdict.without_progress == 0s);
}

TEST_CASE_METHOD(Judged, "the same pace is a trickle on a fast link, and healthy on a slow one") {
  const bool fast = GENERATE(true, false);
  Pull& pull = downloading("a", size);
  measure_link(fast ? link_rate : link_rate / 20);
  CHECK(steps(pull, 5, 20 * step_time).health == (fast ? Health::lagging : Health::healthy));
}

TEST_CASE_METHOD(Judged, "with nothing to compare it with, a silence is a stall only later") {
  Pull& pull = start("a");
  look(pull, {}, {fetching("a", size)});
  CHECK(silence(pull, tuning.silence).health == Health::healthy);
  CHECK(pull.verdict.slow);
  CHECK(silence(pull, tuning.unmeasured_silence).health == Health::stalled);
}

TEST_CASE_METHOD(Judged, "a pull that gets no manifest stalls") {
  Pull& pull = start("a");
  CHECK(look(pull, tuning.silence - 1ms, {}).health == Health::healthy);
  CHECK(look(pull, 1ms, {}).health == Health::stalled);
}

TEST_CASE_METHOD(Judged,
                 "a wait for a permit is no stall, and does not count towards the timeout") {
  Pull& pull = downloading("a", size);
  measure_link();
  pull.measured.awaits_permit = true;
  const Verdict verdict = silence(pull, 2 * tuning.silence);
  CHECK(verdict.blocked_by == BlockedBy::permit);
  CHECK(verdict.health == Health::healthy);
  CHECK(verdict.without_progress == 0s);
}

TEST_CASE_METHOD(Judged, "a pull that waits for a layer is as healthy as the layer's holder") {
  Pull& holder = downloading("holder", size);
  Pull& pull = downloading("a", size);
  pull.measured.layer_holder = holder.id;
  holder.verdict.health = GENERATE(Health::healthy, Health::stalled);
  const Verdict verdict = silence(pull, 2 * tuning.silence, &holder);
  CHECK(verdict.blocked_by == BlockedBy::layer);
  CHECK(verdict.health == holder.verdict.health);
  CHECK((verdict.without_progress > 0s) == holder.stalled());
  CHECK_FALSE(verdict.stalled_itself);
}

TEST_CASE_METHOD(Judged, "a pull that passed a layer on before its first byte keeps its own time") {
  Pull& holder = downloading("holder", size);
  holder.verdict.health = Health::stalled;
  const bool had_bytes = GENERATE(true, false);
  Pull& pull = start("a");
  look(pull, step_time, {fetching("a", size, had_bytes ? step_bytes : 0)});
  table.apply(Stop{&pull, PauseReason::layer, true});
  table.apply(Start{&pull, Place::slot});
  pull.measured.layer_holder = holder.id;
  CHECK((silence(pull, 1min, &holder).without_progress >= 1min) == had_bytes);
}

TEST_CASE_METHOD(Judged, "a layer that no ingest shows is fetched where pulld cannot see it") {
  Pull& pull = start("a");
  CHECK(look(pull, 1min, {{.digest = "a", .size = size}}).health == Health::unobserved);
  CHECK(pull.verdict.without_progress == 0s);
}

TEST_CASE_METHOD(Judged, "a layer that another program has begun blocks the pull") {
  const Layers theirs{{.digest = "a", .size = size, .partial = true}};
  CHECK(look(start("a"), 1s, theirs).blocked_by == BlockedBy::layer);
}

TEST_CASE_METHOD(Judged, "a long unpack is slow, and never stalled") {
  Pull& pull = downloading("a", size);
  const Layers whole{fetching("a", size, size)};
  look(pull, 1s, whole);
  CHECK_FALSE(look(pull, context.policy.slow_threshold - 1ms, whole).slow);
  CHECK(look(pull, 1ms, whole).slow);
  CHECK(pull.verdict.health == Health::healthy);
}

TEST_CASE_METHOD(Judged, "failed inspections keep the verdict for a while, and then void it") {
  Pull& pull = downloading("a", size);
  const Health before = GENERATE(Health::healthy, Health::stalled);
  pull.verdict.health = before;
  const auto fail_after = [&](Duration time) {
    context.now += time;
    table.record(pull, judge(estimates, {.pull = &pull, .visible = false}, nullptr));
    return pull.verdict.health;
  };
  CHECK(fail_after(1h) == before);
  CHECK(fail_after(tuning.silence - 1ms) == before);
  CHECK(fail_after(1ms) == Health::unobserved);
}

TEST_CASE_METHOD(Judged, "a new attempt clears neither a stall nor the time without progress") {
  Pull& pull = downloading("a", size);
  pull.verdict = {.health = Health::stalled, .slow = true, .without_progress = 1min};
  const Verdict verdict = judge_afresh(context, pull);
  CHECK(verdict.health == Health::stalled);
  CHECK(verdict.without_progress == 1min);
  CHECK_FALSE(verdict.slow);

  context.runtime.traits = {};
  CHECK(judge_afresh(context, pull).health == Health::unobserved);
}

}  // namespace
}  // namespace pulld::scheduler
