#include <map>

#include "pulld/base/limits.hpp"
#include "stages.hpp"
#include "support/catch.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

// By the caller's number.
using Answers = std::map<std::uint64_t, PullResult>;

struct Applied : Stages {
  // Since the last call.
  Answers answers() {
    Answers found;
    for (const Answer& answer : all_of_type<Answer>(table.take_effects())) {
      CHECK(found.emplace(static_cast<std::uint64_t>(answer.caller), answer.result).second);
    }
    return found;
  }

  bool restarts_from_zero(Pull& pull) {
    table.apply(Start{&pull, Place::slot});
    return all_of_type<StartAttempt>(table.take_effects()).back().from_zero;
  }
};

TEST_CASE_METHOD(Applied, "the counts follow a pull from place to place") {
  Pull& pull = submit("a");
  const auto counts = [&] {
    CHECK(pull.registry->slots == table.slots());
    CHECK(pull.registry->queued == table.queue().size());
    return std::vector{table.queue().size(), table.slots(), table.overflow()};
  };
  CHECK(counts() == std::vector{1, 0, 0});
  table.apply(Start{&pull, Place::slot});
  CHECK(counts() == std::vector{0, 1, 0});
  table.apply(Move{&pull, Place::overflow});
  CHECK(counts() == std::vector{0, 0, 1});
  table.apply(Stop{&pull, PauseReason::preempted});
  CHECK(counts() == std::vector{1, 0, 0});
}

TEST_CASE("a reconnect replaces the attempt in the same place, and takes a token") {
  Stages stages{{.rate = {.qps = 1, .burst = 2}}};
  Table& table = stages.table;
  Pull& pull = stages.start("a");
  table.apply(Move{&pull, Place::overflow});
  table.take_effects();
  CHECK(table.bucket().ready_at() <= stages.context.now);

  table.apply(Reconnect{&pull});
  const Effects effects = table.take_effects();
  CHECK(std::holds_alternative<StopAttempt>(effects.front()));
  CHECK(all_of_type<StartAttempt>(effects).size() == 1);
  CHECK(pull.place == Place::overflow);
  CHECK(table.bucket().ready_at() > stages.context.now);
}

TEST_CASE_METHOD(Applied, "a displaced pull waits before it queues, and longer the next time") {
  Pull& pull = start("a");
  const auto displace = [&] {
    table.apply(Stop{&pull, PauseReason::displaced, true});
    const Duration wait = table.next_release().value() - context.now;
    table.release_due();
    CHECK(table.queue().size() == 0);
    context.now += wait;
    table.release_due();
    CHECK(table.queue().size() == 1);
    table.apply(Start{&pull, Place::slot});
    return wait;
  };
  const Duration first = displace();
  CHECK(displace() > first);
}

TEST_CASE_METHOD(Applied,
                 "a stopped pull is inspected once more, when its last bytes are written") {
  Pull& pull = downloading("a", gibibyte);
  table.apply(Stop{&pull, PauseReason::preempted});
  table.inspected(context.now, {});
  CHECK(table.flushed().empty());
  context.now += tuning.flush_time;
  CHECK(table.flushed() == std::vector{pull.id});
  table.inspected(context.now, {});
  CHECK_FALSE(table.awaits_flush());
}

TEST_CASE_METHOD(Applied, "a pull restarts from zero only where its registry cannot resume") {
  Pull& pull = downloading("a", gibibyte);
  table.apply(Stop{&pull, PauseReason::preempted});
  SECTION("nothing is known") {
    CHECK_FALSE(restarts_from_zero(pull));
  }
  pull.registry->path.resuming = Resuming::fails;
  pull.registry->path.failed_to_resume_at = context.now;
  SECTION("it has just failed to") {
    CHECK(restarts_from_zero(pull));
  }
  SECTION("that was long ago") {
    context.now += 2 * tuning.outage_memory;
    CHECK_FALSE(restarts_from_zero(pull));
  }
}

TEST_CASE_METHOD(Applied, "a 416 on a resumed attempt is followed by an attempt from zero") {
  Pull& pull = downloading("a", gibibyte);
  table.apply(Reconnect{&pull});
  calls.attempt_ended(pull, {.outcome = Outcome::bad_range, .resolved = true});
  REQUIRE(answers().empty());
  CHECK(restarts_from_zero(pull));
}

TEST_CASE_METHOD(Applied, "a success brings forward the retries that wait for the registry") {
  Pull& waiting = submit("waiting");
  table.back_off(waiting, context.now + 1min, context.now + 1s);
  calls.attempt_ended(start("elsewhere", {.registry = "other"}), {});
  CHECK(table.next_release() == context.now + 1min);
  calls.attempt_ended(start("a"), {});
  CHECK(table.next_release() == context.now + 1s);
}

TEST_CASE_METHOD(Applied, "an attempt answers a later caller only with a success, and by digest") {
  const bool by_digest = GENERATE(false, true);
  const bool succeeds = GENERATE(false, true);
  submit("a", {.by_digest = by_digest});
  Pull& pull = start("a", {.by_digest = by_digest});
  submit("a", {.by_digest = by_digest});
  calls.attempt_ended(pull, {.outcome = succeeds ? Outcome::success : Outcome::not_found});

  const PullResult result = succeeds ? PullResult::success : PullResult::error;
  if (by_digest && succeeds) {
    CHECK(answers() == Answers{{1, result}, {2, result}, {3, result}});
  } else {
    CHECK(answers() == Answers{{1, result}, {2, result}});
    REQUIRE(table.queue().size() == 1);
    table.apply(Start{table.find("a"), Place::slot});
    calls.attempt_ended(*table.find("a"), {});
    CHECK(answers() == Answers{{3, PullResult::success}});
  }
  CHECK(table.pulls().empty());
  CHECK(calls.waiting() == 0);
}

TEST_CASE_METHOD(Applied, "a split moves the late callers to a pull that new ones then join") {
  Pull& first = start("a");
  submit("a");
  calls.apply(Split{&first});
  calls.attempt_ended(first, {});
  CHECK(answers() == Answers{{1, PullResult::success}});
  CHECK(submit("a").callers.size() == 2);
}

TEST_CASE_METHOD(Applied, "each caller has its own imagePullTimeout") {
  const Pull& pull = start("a");
  context.now += 4s;
  submit("a");
  context.now += 6s;
  CHECK(calls.expire(10s, {}, PullResult::timeout) == context.now + 4s);
  CHECK(answers() == Answers{{1, PullResult::timeout}});
  CHECK(pull.running());

  context.now += 4s;
  CHECK_FALSE(calls.expire(10s, {}, PullResult::timeout));
  CHECK(answers() == Answers{{2, PullResult::timeout}});
  CHECK(table.pulls().empty());
}

TEST_CASE_METHOD(Applied, "a pre-pull is tried at growing intervals until the registry refuses") {
  submit("a", {.keeps_trying = true});
  const auto fail = [&](Outcome outcome) {
    table.release_due();
    table.apply(Start{table.find("a"), Place::slot});
    calls.attempt_ended(*table.find("a"), {.outcome = outcome});
    const Duration wait = table.next_release().value_or(context.now) - context.now;
    context.now += wait;
    return wait;
  };
  const Duration first = fail(Outcome::disk_full);
  CHECK(fail(Outcome::disk_full) > first);
  REQUIRE(answers().empty());
  fail(Outcome::not_found);
  CHECK(answers() == Answers{{1, PullResult::error}});
}

TEST_CASE_METHOD(Applied, "a pod does not wait for a pre-pull's next try") {
  calls.attempt_ended(start("a", {.keeps_trying = true}), {.outcome = Outcome::disk_full});
  REQUIRE(table.find("a")->place == Place::backoff);
  CHECK(submit("a").place == Place::queue);
}

TEST_CASE_METHOD(Applied, "a caller's new priority moves its pull") {
  submit("first");
  const Pull& second = submit("second");
  calls.set_priority(CallerId{2}, Priority::critical, {});
  CHECK(order().front().pull == &second);
  calls.set_priority(CallerId{2}, Priority::background, {});
  CHECK(order().back().pull == &second);
}

TEST_CASE_METHOD(Applied, "a full queue turns away the newest caller of the largest namespace") {
  const bool by_size = GENERATE(false, true);
  const std::uint64_t room = by_size ? 8 : limits::waiting_callers;
  const auto ask = [&](const std::string& pod_namespace) {
    submit("a", {.pod_namespace = pod_namespace,
                 .bytes = by_size ? limits::waiting_request_bytes / room : 0});
  };
  while (last_caller < room - 1) ask("greedy");
  ask("modest");
  REQUIRE(answers().empty());

  ask("greedy");
  CHECK(answers() == Answers{{room + 1, PullResult::queue_full}});
  ask("modest");
  CHECK(answers() == Answers{{room - 1, PullResult::queue_full}});
  CHECK(calls.waiting() == room);
}

TEST_CASE_METHOD(Stages, "a cancel spares the missing bytes that no running pull needs") {
  const auto unfetched = [this](std::uint64_t caller, PullResult result) {
    calls.dismiss(CallerId{caller}, result);
    return std::get<event::Finished>(all_of_type<Event>(table.take_effects()).back().what)
        .unfetched;
  };
  const LayerProgress base = fetching("base", 50 * step_bytes);
  show(start("one"), {}, {base, fetching("own", 10 * step_bytes, step_bytes)});
  show(start("sharer"), {}, {base});
  downloading("left", 10 * step_bytes);
  downloading("ahead", 10 * step_bytes, {.prefetch = true});
  submit("unsized");
  CHECK(unfetched(1, PullResult::cancelled) == 9 * step_bytes);
  CHECK(unfetched(2, PullResult::pod_gone) == 50 * step_bytes);
  CHECK(unfetched(3, PullResult::abandoned) == 0);
  CHECK(unfetched(4, PullResult::pod_gone) == 0);
  CHECK_FALSE(unfetched(5, PullResult::cancelled).has_value());
}

TEST_CASE("a pre-pull always has room, and never has to give way") {
  Callers callers;
  callers.add({.keeps_trying = true, .bytes = limits::waiting_request_bytes});
  CHECK(callers.has_room_for({.keeps_trying = true, .bytes = 1}));
  CHECK_FALSE(callers.has_room_for({.bytes = 1}));
  CHECK(callers.should_give_way_to({.pod_namespace = "other", .bytes = 1}) == nullptr);
}

TEST_CASE("presence checks are few at once, and namespaces take turns") {
  PresenceChecks checks;
  for (const std::uint64_t pull : {1, 2, 3}) checks.add("greedy", PullId{pull});
  checks.add("modest", PullId{4});
  checks.remove(PullId{2});
  CHECK(checks.take(2) == PullId{1});
  CHECK(checks.take(2) == PullId{4});
  CHECK_FALSE(checks.take(2));
  checks.answered();
  CHECK(checks.take(2) == PullId{3});
}

}  // namespace
}  // namespace pulld::scheduler
