#include "scheduler/retry.hpp"

#include <vector>

#include "support/catch.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

// The failed attempts of one pull.
struct Failing {
  std::variant<Retry, GiveUp> fail(const FailedAttempt& attempt) {
    const auto decision = after_failure(context, attempt, 0.5, failures, budget);
    if (const auto* retry = std::get_if<Retry>(&decision)) context.now = retry->at;
    return decision;
  }

  bool retries(const FailedAttempt& attempt) {
    return std::holds_alternative<Retry>(fail(attempt));
  }

  // Fails each retry in the same way.
  std::vector<Retry> series(const FailedAttempt& attempt) {
    std::vector<Retry> all;
    for (auto next = fail(attempt); std::holds_alternative<Retry>(next); next = fail(attempt)) {
      all.push_back(std::get<Retry>(next));
      if (all.size() > 100) FAIL("the retries do not end");
    }
    return all;
  }

  Context context{.now = Instant{} + 1h, .runtime = {.traits = {.can_resume = true}}};
  Failures failures;
  RetryBudget budget;
};

TEST_CASE("an error that no retry could cure is answered at once") {
  const Outcome outcome = GENERATE(Outcome::invalid, Outcome::not_found, Outcome::unauthorized,
                                   Outcome::forbidden, Outcome::other_error, Outcome::disk_full);
  CAPTURE(outcome);
  const auto end = std::get<GiveUp>(Failing{}.fail({.outcome = outcome}));
  // A pre-pull tries these two again later: space may be freed, and DNS may come up.
  CHECK(end.refused == (outcome != Outcome::disk_full && outcome != Outcome::other_error));
  CHECK(end.keep_bytes == (outcome == Outcome::unauthorized || outcome == Outcome::forbidden));
}

TEST_CASE("a refusal is retried if the name has resolved") {
  CHECK(Failing{}.retries({.outcome = Outcome::forbidden, .resolved = true}));
  CHECK(Failing{}.retries({.outcome = Outcome::not_found, .resolved = true}));
  CHECK(Failing{}.retries({.outcome = Outcome::not_found, .resolved_before = true}));
}

TEST_CASE("retries come at growing intervals, and end with the window") {
  Failing pull;
  const Instant began = pull.context.now;
  const auto retries = pull.series({.outcome = GENERATE(Outcome::throttled, Outcome::transient)});
  REQUIRE(retries.size() >= 2);
  CHECK(retries[0].at > began);
  CHECK(retries[1].at - retries[0].at > retries[0].at - began);
  CHECK(retries.back().at == began + pull.context.tuning.retry_window);
}

TEST_CASE("a failure that took a whole window to come is not repeated, and marks no outage") {
  Failing pull;
  CHECK_FALSE(
      pull.retries({.outcome = Outcome::transient, .fruitless = pull.context.tuning.retry_window}));
  CHECK_FALSE(pull.budget.fault_lasts(pull.context.now, {"other"}));
}

TEST_CASE("a pull is retried for as long as each attempt gets well ahead") {
  Failing pull;
  const Bytes gained = GENERATE(as<Bytes>{}, 1, gibibyte / 2);
  const FailedAttempt reset{
      .outcome = Outcome::transient, .image_size = gibibyte, .gained = gained};
  int retries = 0;
  while (retries < 20 && pull.retries(reset)) ++retries;
  CHECK((retries == 20) == (gained > 1));
}

TEST_CASE("pulls that fail together share one series of retries") {
  Failing registry;
  const auto first_retry = [&registry] {
    Failures own;
    return std::get<Retry>(
        after_failure(registry.context, {.outcome = Outcome::throttled}, 0, own, registry.budget));
  };
  const Retry first = first_retry();
  const Retry second = first_retry();
  CHECK(second.at > first.at);
  CHECK(second.earliest == first.at);

  registry.budget.recovered();
  CHECK(first_retry().at == first.at);
}

TEST_CASE("a lasting fault is answered at once, until it is over or forgotten") {
  Failing pull;
  for (const char* image : {"first", "second"}) {
    pull.failures = {};
    CHECK_FALSE(pull.series({.outcome = Outcome::transient, .names = {image}}).empty());
  }
  const auto next_is_retried = [&pull] {
    pull.failures = {};
    return pull.retries({.outcome = Outcome::transient, .names = {"next"}});
  };
  SECTION("it lasts") {
    CHECK_FALSE(next_is_retried());
  }
  SECTION("the registry recovers") {
    pull.budget.recovered();
    CHECK(next_is_retried());
  }
  SECTION("time passes") {
    pull.context.now += pull.context.tuning.outage_memory;
    CHECK(next_is_retried());
  }
}

TEST_CASE("a pod waits for a lasting fault once, and not for each of its images") {
  Failing pull;
  pull.series({.outcome = Outcome::transient, .names = {"first", "pod"}});
  CHECK(pull.budget.fault_lasts(pull.context.now, {"second", "pod"}));
  CHECK_FALSE(pull.budget.fault_lasts(pull.context.now, {"second", "other pod"}));
}

TEST_CASE("one image's lasting fault takes no retries from another image") {
  Failing pull;
  const Outcome outcome = GENERATE(Outcome::not_found, Outcome::transient);
  pull.series({.outcome = outcome, .resolved = true, .names = {"broken"}});
  CHECK(pull.budget.fault_lasts(pull.context.now, {"broken"}));
  CHECK_FALSE(pull.budget.fault_lasts(pull.context.now, {"other"}));
  pull.budget.succeeded("broken");
  CHECK_FALSE(pull.budget.fault_lasts(pull.context.now, {"broken"}));
}

TEST_CASE("an error on a resumed attempt reaches the caller only after an attempt from zero") {
  const Outcome outcome = GENERATE(Outcome::bad_range, Outcome::other_error, Outcome::corrupt,
                                   Outcome::transient, Outcome::forbidden, Outcome::not_found);
  const Duration refetch_time = GENERATE(as<Duration>{}, 0s, 1h);
  CAPTURE(outcome, refetch_time.count());
  int from_zero = 0;
  for (const Retry& retry : Failing{}.series(
           {.outcome = outcome, .resolved = true, .resumed = true, .refetch_time = refetch_time})) {
    from_zero += retry.from_zero ? 1 : 0;
  }
  CHECK(from_zero > 0);
}

TEST_CASE("a passing error costs no bytes that would take long to fetch again") {
  const auto from_zero = [](Duration refetch_time) {
    return std::get<Retry>(Failing{}.fail({.outcome = Outcome::transient,
                                           .resolved = true,
                                           .resumed = true,
                                           .refetch_time = refetch_time}))
        .from_zero;
  };
  CHECK(from_zero(1ms));
  CHECK_FALSE(from_zero(1h));
}

TEST_CASE("bad content is fetched once more, from zero") {
  const Outcome outcome = GENERATE(Outcome::corrupt, Outcome::bad_range);
  const auto retries = Failing{}.series({.outcome = outcome, .resolved = true});
  REQUIRE(retries.size() == 1);
  CHECK(retries[0].from_zero);
}

TEST_CASE("a pull that loses the runtime is retried a bounded number of times without progress") {
  Failing pull;
  CHECK(std::ssize(pull.series({.outcome = Outcome::runtime_away})) ==
        pull.context.tuning.most_runtime_losses);
  CHECK_FALSE(pull.budget.fault_lasts(pull.context.now, {}));
  CHECK(pull.retries({.outcome = Outcome::runtime_away, .gained = 1}));
}

}  // namespace
}  // namespace pulld::scheduler
