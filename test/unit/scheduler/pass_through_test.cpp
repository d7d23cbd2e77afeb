#include "scheduler/pass_through.hpp"

#include "stages.hpp"
#include "support/catch.hpp"

using namespace std::chrono_literals;

namespace pulld::scheduler {
namespace {

// A serial kubelet with two tokens, which never come back.
struct Observing : Stages {
  Observing() : Stages{{.observe_only = true, .rate = {.qps = 1e-6, .burst = 2}}} {}

  Pull& ask(const std::string& image, const std::string& pod, bool has_login = false) {
    calls.submit(CallerId{++last_caller},
                 {.merge_key = image, .image = image, .has_login = has_login, .pod_uid = pod});
    return table.pulls().rbegin()->second;
  }

  Plan plan() {
    table.release_due();
    return plan_pass_through(context, table, 1, {});
  }

  // The pull that the planner has started, if any.
  Pull* start_next() {
    const auto action = plan().action;
    if (!action) return nullptr;
    table.apply(std::get<Start>(*action));
    return std::get<Start>(*action).pull;
  }
};

TEST_CASE_METHOD(Observing, "a pod's next login takes over the slot and the token of the last") {
  const bool has_next_login = GENERATE(true, false);
  Pull& first = ask("private", "a", true);
  Pull& other = ask("public", "b");
  REQUIRE(start_next() == &first);
  calls.attempt_ended(first, {.outcome = Outcome::unauthorized});
  CHECK(start_next() == nullptr);
  CHECK(plan().waits.at(0).second.until == context.now + tuning.next_login);

  if (has_next_login) {
    Pull& second = ask("private", "a", true);
    REQUIRE(start_next() == &second);
    CHECK(start_next() == nullptr);
    calls.attempt_ended(second, {});
  } else {
    context.now += tuning.next_login;
  }
  CHECK(start_next() == &other);
}

TEST_CASE_METHOD(Observing, "a call without a login keeps no slot, as no other try follows it") {
  Pull& first = ask("missing", "a");
  Pull& other = ask("public", "b");
  REQUIRE(start_next() == &first);
  calls.attempt_ended(first, {.outcome = Outcome::transient});
  CHECK(all_of_type<Answer>(table.take_effects()).size() == 1);
  CHECK(start_next() == &other);
}

TEST_CASE_METHOD(Observing, "calls from no pod take neither the kubelet's slot nor its tokens") {
  for (int i = 0; i < 3; ++i) {
    Pull& crictls = ask("tool", "");
    CHECK(start_next() == &crictls);
  }
  Pull& pods = ask("app", "a");
  CHECK(start_next() == &pods);
  Pull& crictls = ask("tool", "");
  CHECK(start_next() == &crictls);
}

TEST_CASE_METHOD(Observing, "an attempt that pulld has undone is sent again") {
  const bool undone = GENERATE(false, true);
  Pull& pull = ask("app", "a");
  REQUIRE(start_next() == &pull);
  calls.attempt_ended(pull, {.outcome = Outcome::runtime_away, .undone = undone});
  CHECK(all_of_type<Answer>(table.take_effects()).empty() == undone);
  context.now += 1s;
  CHECK((start_next() != nullptr) == undone);
}

TEST_CASE_METHOD(Observing, "only a shutdown keeps the bytes of an observed pull") {
  const PullResult result =
      GENERATE(PullResult::abandoned, PullResult::cancelled, PullResult::shutdown);
  Pull& pull = ask("app", "a");
  REQUIRE(start_next() == &pull);
  calls.dismiss(CallerId{1}, result);
  CHECK(all_of_type<Release>(table.take_effects()).at(0).keep_bytes ==
        (result == PullResult::shutdown));
}

}  // namespace
}  // namespace pulld::scheduler
