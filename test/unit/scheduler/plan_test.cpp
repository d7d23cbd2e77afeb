#include "scheduler/plan.hpp"

#include <array>

#include "scheduler/account.hpp"
#include "scheduler/bets.hpp"
#include "scheduler/load.hpp"
#include "scheduler/stalls.hpp"
#include "stages.hpp"
#include "support/catch.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr Bytes large = gibibyte;
constexpr Bytes small = 20 * mebibyte;

std::string in_words(const std::optional<Action>& action) {
  if (!action) return "nothing";
  static constexpr std::array verbs{"start ", "stop ", "reconnect ", "move ", "split ", "end "};
  return verbs.at(action->index()) + std::visit([](auto& one) { return one.pull->image; }, *action);
}

struct Planned : Stages {
  Plan walk() { return plan(estimates, table, order(), {}); }
  std::string next() { return in_words(walk().action); }
  WaitReason reason() { return walk().waits.at(0).second.reason; }
  std::string about_stalls() { return in_words(plan_for_stalls(estimates, table).action); }

  void stall(Pull& pull, Duration silence) {
    const Layer layer = pull.download().layers().at(0);
    show(pull, silence, {fetching(layer.digest, layer.size, layer.offset)});
    pull.verdict.health = Health::stalled;
    pull.verdict.stalled_itself = pull.verdict.slow = true;
  }
};

TEST_CASE_METHOD(Planned, "a waiting pull starts, or is told what holds it back") {
  Pull& pull = submit("a");
  CHECK(next() == "start a");
  SECTION("the runtime") {
    context.runtime.reachable = false;
    CHECK(reason() == WaitReason::runtime_away);
  }
  SECTION("its own back-off") {
    table.back_off(pull, context.now + 2s, context.now + 1s);
    CHECK(reason() == WaitReason::retry);
  }
  SECTION("its registry's retries") {
    table.back_off(pull, context.now + 2s, context.now);
    CHECK(reason() == WaitReason::registry_cooldown);
  }
  SECTION("its registry's slots") {
    pull.registry->max_parallel = 1;
    start("other");
    CHECK(reason() == WaitReason::registry_limit);
  }
  SECTION("its registry's tokens") {
    pull.registry->bucket = TokenBucket{{.qps = 1, .burst = 1}};
    start("other");
    CHECK(reason() == WaitReason::registry_token);
  }
  CHECK(next() == "nothing");
}

TEST_CASE_METHOD(Planned, "paused admissions hold back only the pulls that have never run") {
  submit("new");
  table.apply(Stop{&downloading("begun", large), PauseReason::preempted});
  CHECK(in_words(plan(estimates, table, order(), context.now + 1min).action) == "start begun");
}

TEST_CASE_METHOD(Planned,
                 "a long download gives its slot to a new pull, if that pays and is safe") {
  context.policy.max_parallel = 1;
  Pull& running = downloading("running", large);
  measure_link();
  submit("new");
  CHECK(next() == "stop running");
  SECTION("it is nearly done") {
    show(running, step_time, {fetching("running", large, large - 1)});
    CHECK(next() == "nothing");
  }
  SECTION("pulls go in the order of arrival") {
    context.policy.order = PullOrder::arrival;
    CHECK(next() == "nothing");
  }
  SECTION("it cannot be seen") {
    running.verdict.health = Health::unobserved;
    CHECK(next() == "nothing");
  }
  SECTION("stops have cost it too much, so it runs on without a slot") {
    running.account.lost_time = 1h;
    CHECK(next() == "move running");
    context.policy.max_slow = 0;
    CHECK(next() == "nothing");
  }
}

TEST_CASE_METHOD(Planned,
                 "on a full link the longer download is paused, unless the limit is fixed") {
  context.policy.adaptive = GENERATE(true, false);
  Pull& longer = downloading("longer", large);
  downloading("shorter", large / 10);
  measure_link();
  CHECK(next() == (context.policy.adaptive ? "stop longer" : "nothing"));
  table.apply(Stop{&longer, PauseReason::link_full});
  CHECK(next() == (context.policy.adaptive ? "nothing" : "start longer"));
}

TEST_CASE_METHOD(Planned, "a download keeps a shared layer from a far slower registry") {
  context.policy.adaptive = true;
  Pull& longer = downloading("longer", large);
  downloading("shorter", large / 10);
  measure_link();
  Pull& waiter = start("waiter", {.registry = "other"});
  waiter.measured.layer_holder = longer.id;
  waiter.verdict.blocked_by = BlockedBy::layer;
  waiter.account.lost_time = 1h;
  const bool slower = GENERATE(true, false);
  waiter.registry->path.capacity.add(
      tuning, {.rate = slower ? link_rate / 3 : link_rate, .streams = 1, .length = 1s});
  CHECK(next() == (slower ? "nothing" : "stop longer"));
}

TEST_CASE_METHOD(Planned, "a pull that has met another's lock is owed no trial on a slow link") {
  Pull& pull = start("a");
  measure_link(tuning.crawl_rate / 2);
  pull.measured.met_lock = GENERATE(true, false);
  CHECK(Bets{estimates, table}.is_owed_trial(pull) != pull.measured.met_lock);
}

TEST_CASE_METHOD(Planned, "a wait for the first byte keeps its permit for longer each time") {
  Pull& cold = start("cold");
  show(cold, step_time, {fetching("cold", large)});
  measure_link();
  show(cold, 10s, {fetching("cold", large)});
  cold.account.lost_time = 1h;
  cold.verdict.health = Health::stalled;
  cold.verdict.stalled_itself = true;
  const Ranked own = order().at(0);
  const Flow other_tenant{.tenant = {.pod_namespace = "other"}};
  const Ranked other{.pull = &cold, .flow = &other_tenant};
  const Bets bets{estimates, table};
  CHECK_FALSE(bets.may_take_permits_of(cold, own));
  CHECK(bets.may_take_permits_of(cold, other));
  cold.attempts.displacements = 1;
  CHECK_FALSE(bets.may_take_permits_of(cold, other));
}

TEST_CASE_METHOD(Planned, "bytes at risk keep a stalled pull's permit only while another moves") {
  Pull& waiter = start("waiter");
  Pull& holder = downloading("holder", large);
  measure_link();
  stall(holder, 5s);
  holder.account.bytes_at_risk = large;
  waiter.measured.awaits_permit = true;
  const bool another_moves = GENERATE(true, false);
  if (another_moves) downloading("moving", large);
  const Ranked for_waiter{.pull = &waiter, .flow = waiter.standing.tickets.at(0).flow};
  CHECK(Bets{estimates, table}.may_take_permits_of(holder, for_waiter) == !another_moves);
}

TEST_CASE_METHOD(Planned, "a stalled pull is displaced only for a pull that waits") {
  context.policy.max_parallel = 1;
  context.policy.max_slow = 0;
  stall(downloading("stalled", large), 1min);
  CHECK(next() == "nothing");
  submit("new");
  const Stop stop = std::get<Stop>(walk().action.value());
  CHECK(stop.pull->image == "stalled");
  CHECK(stop.reason == PauseReason::displaced);
}

TEST_CASE_METHOD(Planned, "a pull that has picked up speed takes a free slot again") {
  Pull& pull = downloading("a", large);
  table.apply(Move{&pull, Place::overflow});
  pull.verdict.slow = GENERATE(true, false);
  CHECK(next() == (pull.verdict.slow ? "nothing" : "move a"));
}

TEST_CASE_METHOD(Planned, "slow pulls give up their slots, up to maxSlowPulls") {
  context.policy.max_slow = 1;
  Pull& first = start("first");
  Pull& second = start("second");
  CHECK(about_stalls() == "nothing");
  first.verdict.slow = second.verdict.slow = true;
  CHECK(about_stalls() == "move first");
  table.apply(Move{&first, Place::overflow});
  CHECK(about_stalls() == "nothing");
}

TEST_CASE_METHOD(Planned, "a connection that dies within a layer is replaced") {
  context.policy.max_slow = 0;
  Pull& pull = downloading("a", large);
  measure_link();
  stall(pull, 1s);
  CHECK(about_stalls() == "nothing");
  stall(pull, 1min);
  CHECK(about_stalls() == "reconnect a");
  SECTION("more patiently each time") {
    pull.attempts.reconnects = 10;
    CHECK(about_stalls() == "nothing");
  }
  SECTION("once there is a token") {
    pull.registry->bucket = TokenBucket{{.qps = 1, .burst = 1}};
    pull.registry->bucket.take(context.now);
    CHECK(plan_for_stalls(estimates, table).wake_at == context.now + 1s);
    CHECK(about_stalls() == "nothing");
  }
}

TEST_CASE_METHOD(Planned, "a stalled pull that holds every permit to unpack gives way") {
  context.policy.max_slow = 0;
  context.tuning.rules.reconnect = false;
  const int permits = context.runtime.traits.unpack_permits = GENERATE(0, 1, 2);
  Pull& stuck = downloading("stuck", large);
  stall(stuck, 5s);
  CHECK(about_stalls() == "nothing");

  show(start("healthy"), 1s, {{.digest = "healthy", .size = small}});
  CHECK(about_stalls() == (permits == 1 ? "stop stuck" : "nothing"));
}

TEST_CASE_METHOD(Planned, "a wait for the first byte is cut short only by the progress timeout") {
  context.policy.max_slow = 0;
  Pull& pull = start("a");
  show(pull, {}, {fetching("a", large)});
  measure_link();
  stall(pull, context.policy.progress_timeout);
  CHECK(about_stalls() == "nothing");

  // Less than a step shows only after a stop.
  pull.verdict.without_progress = context.policy.progress_timeout;
  REQUIRE(about_stalls() == "reconnect a");
  table.apply(std::get<Reconnect>(plan_for_stalls(estimates, table).action.value()));
  stall(pull, 1min);
  pull.verdict.without_progress += 1min;
  CHECK(about_stalls() == "end a");

  context.policy.progress_timeout = {};
  CHECK(about_stalls() == "nothing");
}

TEST_CASE_METHOD(Planned, "a stalled pull hands its layer to one that waits for it") {
  context.policy.max_slow = 0;
  Pull& waiter = start("waiter");
  Pull& holder = downloading("holder", large);
  measure_link();
  waiter.measured.layer_holder = holder.id;
  CHECK(about_stalls() == "nothing");
  stall(holder, 1min);
  CHECK(about_stalls() == "stop holder");
}

TEST_CASE_METHOD(Planned, "a pull that has stalled on a layer gets another try only much later") {
  context.policy.max_slow = 0;
  Pull& waiter = start("waiter");
  Pull& holder = downloading("holder", large);
  measure_link();
  waiter.measured.layer_holder = holder.id;
  waiter.verdict.stalled_itself = true;
  waiter.attempts.fruitless_stops = GENERATE(1, 2);
  holder.attempts.reconnects = 10;
  stall(holder, tuning.risky_reconnect);
  CHECK(about_stalls() == (waiter.attempts.fruitless_stops == 1 ? "stop holder" : "nothing"));
}

TEST_CASE_METHOD(Planned, "a late caller gets its own pull where a tag takes long to resolve") {
  Pull& pull = start("a");
  submit("a");
  CHECK(about_stalls() == "nothing");
  show(pull, tuning.silence, {});
  CHECK(about_stalls() == "split a");
  context.policy.max_parallel = 1;
  CHECK(about_stalls() == "nothing");
}

TEST_CASE_METHOD(Planned, "no pull is paused if the stop would throw its work away") {
  Pull& pull = downloading("a", large);
  const Ranked entry = order().at(0);
  const Bets bets{estimates, table};
  CHECK(bets.may_pause(entry, entry));
  SECTION("it unpacks") {
    pull.verdict.phase = Phase::unpacking;
    CHECK_FALSE(bets.may_pause(entry, entry));
  }
  SECTION("the runtime cannot resume") {
    context.runtime.traits.can_resume = false;
    CHECK_FALSE(bets.may_pause(entry, entry));
  }
  SECTION("its last resume has failed") {
    pull.attempts.blames_resuming = true;
    CHECK_FALSE(bets.may_pause(entry, entry));
  }
  SECTION("the registry may not, however quickly the bytes would come again") {
    measure_link(100.0 * large);
    show(pull, 1s, {fetching("a", large, large * 3 / 4)});
    CHECK_FALSE(bets.may_pause(entry, entry));
  }
}

TEST_CASE_METHOD(Planned, "a pull's deadline protects it from its own tenant only") {
  downloading("a", large);
  Ranked overdue = order().at(0);
  overdue.spare = {};
  const Flow other_tenant;
  const Bets bets{estimates, table};
  CHECK_FALSE(bets.may_pause(overdue, {.pull = overdue.pull, .flow = overdue.flow}));
  CHECK(bets.may_pause(overdue, {.pull = overdue.pull, .flow = &other_tenant}));
}

TEST_CASE_METHOD(Planned, "a pull that cannot be seen is displaced only after a long time") {
  context.runtime.traits = {};
  const Pull& pull = start("a");
  const Bets bets{estimates, table};
  context.now += tuning.blind_patience - 1ms;
  CHECK_FALSE(bets.may_displace(pull));
  context.now += 1ms;
  CHECK(bets.may_displace(pull));
}

TEST_CASE_METHOD(Planned, "only a download that moves, and will for a while, fills the link") {
  Pull& ahead = downloading("ahead", large);
  const Pull& pull = submit("a");
  measure_link();
  const auto has_room = [&] {
    Load load{estimates, table};
    load.add(ahead);
    return load.link_has_room(pull);
  };
  CHECK_FALSE(has_room());
  SECTION("it stalls") {
    stall(ahead, 1min);
    CHECK(has_room());
  }
  SECTION("it is about to end") {
    show(ahead, 1s, {fetching("ahead", large, large - 1)});
    CHECK(has_room());
  }
}

TEST_CASE_METHOD(Planned, "an unpack holds the cores only for as long as it should take") {
  context.policy.adaptive = true;
  Pull& unpacking = downloading("unpacking", large);
  const Pull& pull = downloading("a", large);
  measure_link(100.0 * large);
  const auto wait_after = [&](Duration time) {
    show(unpacking, time, {fetching("unpacking", large, large)});
    Load load{estimates, table};
    load.add(unpacking);
    return load.wait_for_cores(pull);
  };
  CHECK(wait_after(1s) > 0s);
  CHECK(wait_after(1h) == 0s);
}

TEST_CASE_METHOD(Planned, "stops use up a pull's time, and a longer pull has more of it") {
  const auto stops_afforded = [&](Pull& pull) {
    int stops = 0;
    for (; stops < 10'000 && affords_time(estimates, pull); ++stops) charge_stop(estimates, pull);
    return stops;
  };
  const int of_small = stops_afforded(downloading("small", small));
  CHECK(of_small > 0);
  CHECK(stops_afforded(downloading("large", 10 * large)) > of_small);
}

TEST_CASE_METHOD(Planned,
                 "stops risk a bounded share of the bytes, until resuming is seen to work") {
  Pull& pull = downloading("a", small);
  int stops = 0;
  for (; stops < 100 && affords_bytes(estimates, pull); ++stops) charge_stop(estimates, pull);
  CHECK(stops > 0);
  CHECK(stops * pull.download().partial_bytes() <= small / 2);
  pull.registry->path.resuming = Resuming::works;
  CHECK(affords_bytes(estimates, pull));
}

}  // namespace
}  // namespace pulld::scheduler
