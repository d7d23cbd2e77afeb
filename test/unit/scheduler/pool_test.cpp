#include <map>

#include "pulld/base/limits.hpp"
#include "pulld/scheduler/scheduler.hpp"
#include "support/catch.hpp"

using namespace std::chrono_literals;
using namespace pulld;
using namespace pulld::scheduler;

namespace {

using Names = std::vector<std::string>;

constexpr Tuning tuning;

// A scheduler, and what it has asked for. A pull is named by its image.
struct Pool {
  explicit Pool(Policy policy = {}, bool shows_progress = false)
      : scheduler{std::move(policy), 4, 1} {
    take(scheduler.set_runtime(
        now, {.reachable = true,
              .traits = {.shows_progress = shows_progress, .can_resume = shows_progress}}));
  }

  CallerId submit(const std::string& image, Priority priority = Priority::normal,
                  const std::string& registry = "one") {
    const CallerId caller{++callers};
    take(scheduler.submit(
        now, caller,
        {.merge_key = image, .image = image, .registry = registry, .priority = priority}));
    return caller;
  }

  void end(const std::string& image, Outcome outcome = Outcome::success) {
    take(scheduler.complete(now, ids.at(image), {.outcome = outcome}));
  }

  void wait(Duration time) {
    const Instant until = now + time;
    while (scheduler.next_wakeup().value_or(Instant::max()) <= until) {
      take(scheduler.advance(now = scheduler.next_wakeup().value()));
    }
    now = until;
  }

  // Shows the pull's one layer of 100 bytes.
  void look(const std::string& image, Bytes offset, bool fetching_metadata = false) {
    const Progress progress{
        .pull = ids.at(image),
        .sized = true,
        .fetching_metadata = fetching_metadata,
        .layers = {{.digest = "layer", .size = 100, .offset = offset, .ingesting = offset < 100}}};
    take(scheduler.observe(now, {progress}, 0));
  }

  void take(const Effects& effects) {
    for (const Effect& effect : effects) {
      if (const auto* answer = std::get_if<Answer>(&effect)) {
        answers[answer->caller] = answer->result;
      }
      stops += std::holds_alternative<StopAttempt>(effect) ? 1 : 0;
      if (const auto* release = std::get_if<Release>(&effect)) kept_bytes = release->keep_bytes;
      const auto* told = std::get_if<Event>(&effect);
      if (told == nullptr) continue;
      ids[told->image] = told->pull;
      if (std::holds_alternative<event::Started>(told->what)) started.push_back(told->image);
    }
  }

  Instant now = Instant{} + 1h;
  Scheduler scheduler;
  std::uint64_t callers = 0;
  std::map<std::string, PullId> ids;
  std::map<CallerId, PullResult> answers;
  Names started;
  int stops = 0;
  std::optional<bool> kept_bytes;  // Of the pull that ended last.
};

}  // namespace

TEST_CASE("the limit is filled and never passed") {
  const auto limit = GENERATE(as<std::optional<int>>{}, 1, 3, std::nullopt);
  Pool pool{{.max_parallel = limit}};
  for (int i = 0; i < 6; ++i) pool.submit(std::to_string(i));
  CHECK(std::ssize(pool.started) == limit.value_or(6));
  pool.end("0");
  CHECK(std::ssize(pool.started) == limit.value_or(5) + 1);
}

TEST_CASE("an empty bucket delays a pull") {
  Pool pool{{.max_parallel = std::nullopt, .rate = {.qps = 2, .burst = 1}}};
  pool.submit("a");
  pool.submit("b");
  pool.wait(499ms);
  CHECK(pool.scheduler.status(pool.now).back().reason == WaitReason::node_token);
  pool.wait(1ms);
  CHECK(pool.started == Names{"a", "b"});
}

TEST_CASE("a download that would only queue for the cores says so") {
  Pool pool{{.adaptive = true, .max_parallel = 16}, true};
  std::vector<Progress> round;
  for (const char* image : {"unpacking", "unpacking too", "next"}) {
    pool.submit(image);
    const bool fetched = round.size() < 2;
    const Bytes size = 20 * gibibyte;
    round.push_back({.pull = pool.ids.at(image),
                     .sized = true,
                     .layers = {{.digest = image, .size = size, .ingesting = !fetched}}});
  }
  // Its last layer has not begun, so a pause can lose no bytes.
  round.back().layers.push_back({.digest = "top", .size = 100 * mebibyte, .ingesting = true});
  pool.take(pool.scheduler.observe(pool.now += 50ms, round, 0));
  for (Progress& progress : round) progress.layers[0].offset = progress.layers[0].size;
  for (int look = 0; look < 2; ++look)
    pool.take(pool.scheduler.observe(pool.now += 50ms, round, 0));

  const PullStatus next = pool.scheduler.status(pool.now).back();
  CHECK(next.image == "next");
  CHECK(next.reason == WaitReason::cores_busy);
}

TEST_CASE("the time in which a pull could not be seen is not held against it") {
  Pool pool{{.progress_timeout = 10s}, true};
  pool.submit("a");
  pool.look("a", 50);
  for (int round = 0; round < 20; ++round) {
    pool.take(
        pool.scheduler.observe(pool.now += 3s, {{.pull = pool.ids.at("a"), .visible = false}}, 0));
  }
  pool.now += 50ms;
  pool.look("a", 50);
  CHECK(pool.stops == 0);
  CHECK(pool.scheduler.summary(pool.now).longest_silence == 50ms);
}

TEST_CASE("a pull that fetches its lost bytes again does not show as stalled") {
  Pool pool{{}, true};
  pool.submit("a");
  const auto look = [&pool](Bytes steps) {
    const LayerProgress layer{
        .digest = "layer", .size = gibibyte, .offset = steps * mebibyte, .ingesting = true};
    const Progress progress{.pull = pool.ids.at("a"), .sized = true, .layers = {layer}};
    pool.take(pool.scheduler.observe(pool.now += 100ms, {progress}, 0));
    return pool.scheduler.status(pool.now).front().state;
  };
  for (Bytes steps = 0; steps < 50; ++steps) look(steps);
  while (pool.stops == 0) look(50);
  REQUIRE(look(50) == PullState::stalled);

  pool.end("a", Outcome::bad_range);
  for (Bytes steps = 0; steps < 10; ++steps) look(steps);
  CHECK(look(10) == PullState::downloading);
}

TEST_CASE("a registry's limits hold up no other registry") {
  const auto own =
      GENERATE(RegistryLimits{.max_parallel = 1}, RegistryLimits{.rate = {.qps = 0.1, .burst = 1}});
  Pool pool{{.max_parallel = 5, .registries = {{"one", own}}}};
  pool.submit("a");
  pool.submit("b");
  pool.submit("c", Priority::normal, "two");
  CHECK(pool.started == Names{"a", "c"});
}

TEST_CASE("a merged pull outlives its first caller and ends with its last") {
  Pool pool;
  const CallerId first = pool.submit("a");
  const CallerId second = pool.submit("a");
  pool.take(pool.scheduler.withdraw(pool.now, first));
  CHECK(pool.stops == 0);
  pool.take(pool.scheduler.dismiss(pool.now, {second}, PullResult::cancelled));
  CHECK(pool.stops == 1);
  CHECK(pool.started == Names{"a"});
  CHECK(pool.answers == std::map<CallerId, PullResult>{{second, PullResult::cancelled}});
}

TEST_CASE("a merged pull has the priority of its most urgent caller, while that one waits") {
  Pool pool;
  pool.submit("running");
  pool.submit("normal");
  pool.submit("pre-pull", Priority::background);
  const CallerId urgent = pool.submit("pre-pull", Priority::critical);
  const bool leaves = GENERATE(false, true);
  if (leaves) pool.take(pool.scheduler.withdraw(pool.now, urgent));
  pool.end("running");
  CHECK(pool.started.back() == (leaves ? "normal" : "pre-pull"));
}

TEST_CASE("an image that is present goes first, and still takes a slot") {
  Pool pool;
  for (const char* image : {"running", "absent", "present"}) pool.submit(image);
  pool.take(pool.scheduler.report_presence(pool.now, pool.ids.at("present"), true));
  CHECK(pool.started == Names{"running"});
  pool.end("running");
  CHECK(pool.started == Names{"running", "present"});
}

TEST_CASE("a final error is answered at once, and a transient one after its retries") {
  Pool pool;
  const CallerId refused = pool.submit("refused");
  pool.end("refused", Outcome::other_error);
  CHECK(pool.answers.at(refused) == PullResult::error);
  CHECK(pool.kept_bytes == false);

  const CallerId flaky = pool.submit("flaky");
  const Instant began = pool.now;
  while (!pool.answers.contains(flaky) && pool.now < began + 1min) {
    pool.end("flaky", Outcome::transient);
    pool.wait(10ms);
  }
  CHECK(to_seconds(pool.now - began) == Approx(to_seconds(tuning.retry_window)).margin(0.1));
  CHECK(pool.answers.at(flaky) == PullResult::error);
  CHECK(pool.kept_bytes == true);
}

TEST_CASE("a pull without callers goes on only as long as nothing but unpacking is left") {
  Pool pool{{}, true};
  const CallerId caller = pool.submit("a");
  pool.look("a", 100);
  pool.take(pool.scheduler.withdraw(pool.now, caller));
  CHECK(pool.stops == 0);
  const bool bytes_turn_out_missing = GENERATE(true, false);
  if (bytes_turn_out_missing) {
    pool.look("a", 10);
  } else {
    const Progress failed{.pull = pool.ids.at("a"), .visible = false};
    pool.take(pool.scheduler.observe(pool.now, {failed}, 0));
    CHECK(pool.stops == 0);
    pool.take(pool.scheduler.observe(pool.now += tuning.silence, {failed}, 0));
  }
  CHECK(pool.stops == 1);
  CHECK(pool.scheduler.status(pool.now).empty());
}

TEST_CASE("a hang before the unpack is a stall, although every layer is there") {
  Pool pool{{}, true};
  pool.submit("a");
  pool.look("a", 10);
  pool.look("a", 100);
  const bool on_config = GENERATE(true, false);
  if (!on_config) {
    pool.end("a", Outcome::runtime_away);
    pool.wait(200ms);
  }
  pool.submit("b");
  CHECK(pool.started.back() == "a");
  pool.now += 3s;
  pool.look("a", 100, on_config);
  CHECK(pool.started.back() == "b");
}

TEST_CASE("status tells of a silence, even if the pull's speed was never measured") {
  Pool pool{{}, true};
  pool.submit("a");
  const Bytes offset = GENERATE(0, 30);
  pool.look("a", offset);
  pool.now += 5s;
  pool.look("a", offset);
  const PullStatus status = pool.scheduler.status(pool.now).at(0);
  CHECK(status.state == PullState::downloading);
  CHECK(status.reason == WaitReason::no_bytes);
  CHECK(status.wait == 5s);
  CHECK_FALSE(status.time_left);

  pool.now += tuning.unmeasured_silence;
  pool.look("a", offset);
  CHECK(pool.scheduler.status(pool.now).at(0).state == PullState::stalled);
}

TEST_CASE("a pull that loses the runtime again and again fails for that reason") {
  Pool pool;
  const CallerId caller = pool.submit("a");
  for (int i = 0; i <= tuning.most_runtime_losses; ++i) {
    CHECK(pool.answers.empty());
    pool.end("a", Outcome::runtime_away);
    pool.wait(10s);
  }
  CHECK(pool.answers.at(caller) == PullResult::runtime_away);
}

TEST_CASE("a pull waits for a runtime that is away, but not for ever") {
  Pool pool;
  const CallerId caller = pool.submit("a");
  pool.take(pool.scheduler.set_runtime(pool.now, {}));
  pool.end("a", Outcome::runtime_away);
  pool.wait(299s);
  CHECK(pool.answers.empty());
  SECTION("it returns") {
    pool.take(pool.scheduler.set_runtime(pool.now, {.reachable = true}));
    CHECK(pool.started == Names{"a", "a"});
  }
  SECTION("it stays away") {
    pool.wait(1s);
    CHECK(pool.answers.at(caller) == PullResult::runtime_away);
  }
}

TEST_CASE("the limit on a whole pull counts its time in the queue") {
  Pool pool{{.pull_timeout = 10s}};
  pool.submit("running");
  const CallerId queued = pool.submit("queued");
  pool.wait(9'999ms);
  CHECK(pool.answers.empty());
  pool.wait(1ms);
  CHECK(pool.answers.at(queued) == PullResult::timeout);
}

TEST_CASE("paused admissions resume by themselves") {
  Pool pool;
  pool.take(pool.scheduler.pause_admissions(pool.now, pool.now + 1min));
  pool.submit("a", Priority::critical);
  pool.wait(59s);
  CHECK(pool.started.empty());
  pool.wait(1s);
  CHECK(pool.started == Names{"a"});
}

TEST_CASE("a lower limit stops no running pull") {
  Pool pool{{.max_parallel = 3}};
  for (const char* image : {"a", "b", "c", "d"}) pool.submit(image);
  pool.take(pool.scheduler.reconfigure(pool.now, {.max_parallel = 1}));
  pool.end("a");
  pool.end("b");
  CHECK(pool.started.size() == 3);
  pool.end("c");
  CHECK(pool.started.size() == 4);
  CHECK(pool.stops == 0);
}

TEST_CASE("I/O pressure holds back new work, except critical pulls, and never all of it") {
  Pool pool{{.adaptive = true, .max_parallel = 16}};
  pool.submit("a");
  pool.take(pool.scheduler.observe(pool.now, {}, 0.9));
  pool.submit("b");
  pool.submit("held");
  pool.submit("urgent", Priority::critical);
  pool.take(pool.scheduler.observe(pool.now, {}, 0.3));
  CHECK(pool.started == Names{"a", "b", "urgent"});
  pool.take(pool.scheduler.observe(pool.now, {}, 0.2));
  CHECK(pool.started.back() == "held");
}

TEST_CASE("a full queue refuses at once, but not a critical pull") {
  Pool pool;
  for (std::size_t i = 0; i < limits::waiting_callers; ++i) pool.submit("a");
  pool.submit("urgent", Priority::critical);
  CHECK(pool.answers.empty());
  const CallerId late = pool.submit("late");
  CHECK(pool.answers.at(late) == PullResult::queue_full);
}

TEST_CASE("shutting down answers everyone, and an idle scheduler sets no timer") {
  Pool pool;
  CHECK_FALSE(pool.scheduler.next_wakeup());
  pool.submit("running");
  pool.submit("queued");
  pool.take(pool.scheduler.shut_down(pool.now));
  pool.submit("late");
  CHECK(pool.answers.size() == 3);
  for (const auto& [caller, result] : pool.answers) CHECK(result == PullResult::shutdown);
  CHECK_FALSE(pool.scheduler.next_wakeup());
}
