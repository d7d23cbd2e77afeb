// Promise 8, case by case: each sends the same pods through pulld and straight to the runtime.

#include <algorithm>

#include "simulation/cases/cases.hpp"

namespace pulld::simulation {
namespace {

using namespace scheduler;

// How long pulld may keep an error to itself: the kubelet's first back-off, and a margin.
constexpr double error_hold = 15;

struct Sides {
  Sides(Play& played, const Scenario& scenario)
      : play{played}, alone{simulate_alone(scenario)}, ours{played.run(scenario)} {}
  explicit Sides(Play& played) : Sides{played, played.scenario()} {}

  void expect_as_fast(std::size_t pod = 0) const {
    play.at_most("wait", ours.wait(pod), 1.1 * alone.waits[pod].value() + 10);
  }
  void expect_bytes(double factor) const {
    play.at_most("MB", ours.megabytes(), factor * alone.megabytes());
  }
  void expect_requests(double factor) const {
    play.at_most("requests", ours.requests(), factor * alone.requests());
  }
  void expect_answer(std::size_t call, double later_by) const {
    play.at_most("answered at", ours.calls.at(call).ended, alone.calls.at(call).ended + later_by);
    play.expect("the answer is the same",
                ours.calls.at(call).outcome == alone.calls.at(call).outcome);
  }
  void expect_image() const { play.expect("the pod gets its image", ours.wait(0) < never); }
  void expect_cured() const {
    play.expect("the runtime alone fails", alone.calls.front().failed());
    play.expect("the first call succeeds", ours.calls.front().succeeded());
  }

  Play& play;
  Result alone;
  Result ours;
};

void a_slow_manifest_is_asked_for_once(Play& play) {
  const Sides sides{play};
  sides.expect_as_fast();
  sides.expect_requests(1);
}

void a_cache_that_fills_before_it_answers_gets_its_time(Play& play) {
  const Scenario scenario = play.scenario();
  const Sides sides{play, scenario};
  if (scenario.runtime == Runtime::containerd_1) return sides.expect_as_fast();
  // containerd 2 gives up by itself, and pulld passes that on.
  sides.expect_answer(0, 0.1 * sides.alone.calls[0].ended + 10 + error_hold);
}

void a_dead_mirror_costs_no_more_than_it_must(Play& play) {
  Sides{play}.expect_as_fast();
}

void a_pause_fails_no_pull_whatever_status_range_gets(Play& play) {
  Scenario scenario = play.scenario();
  scenario.registries[0].range_status = play.each("status", {400, 403, 404, 416, 500, 501});
  const Sides sides{play, scenario};
  sides.expect_image();
  sides.expect_bytes(1.5);
}

void it_costs_little_time_and_few_bytes(Play& play) {
  const Sides sides{play};
  sides.expect_as_fast();
  sides.expect_bytes(1.15);
}

void an_image_that_can_never_come_whole_is_not_fetched_over_and_over(Play& play) {
  const Sides sides{play};
  sides.expect_bytes(2.2);
  play.expect("the last error is the same",
              sides.ours.calls.back().outcome == sides.alone.calls.back().outcome);
}

void an_outage_holds_a_pod_once_and_not_for_each_container(Play& play) {
  Sides{play}.expect_answer(3, error_hold + 5);
}

void a_throttled_sidecar_does_not_hold_up_the_application(Play& play) {
  Sides{play}.expect_answer(1, error_hold);
}

void a_lasting_429_is_not_hammered(Play& play) {
  Sides{play}.expect_requests(3);
}

void a_caller_that_joins_a_failing_pull_is_answered_in_bounded_time(Play& play) {
  double longest = 0;
  for (const Call& call : play.run(play.scenario()).calls) {
    longest = std::max(longest, call.ended - call.asked);
  }
  play.at_most("the longest call", longest, error_hold);
}

void credentials_that_expire_during_a_pause_cost_no_bytes(Play& play) {
  const Sides sides{play};
  sides.expect_image();
  sides.expect_bytes(1.15);
}

void a_refusal_comes_as_soon_and_is_the_runtimes_own(Play& play) {
  const Sides sides{play};
  sides.expect_answer(0, 4);
  sides.expect_requests(1);
}

void a_lone_pull_from_a_healthy_registry_costs_nothing_more(Play& play) {
  const Sides sides{play};
  sides.expect_answer(0, 0.05);
  sides.expect_requests(1);
}

void the_fault_is_hidden_from_the_pod(Play& play) {
  Sides{play}.expect_cured();
}

void a_layer_that_was_corrupted_once_is_fetched_again(Play& play) {
  const Sides sides{play};
  sides.expect_cured();
  play.at_most("MB", sides.ours.megabytes(), 44);
}

void a_redirect_that_has_run_out_is_replaced(Play& play) {
  Scenario scenario = play.scenario();
  scenario.images[0].rejection.value().status = play.each("status", {400, 403, 404});
  Sides{play, scenario}.expect_cured();
}

void a_brief_429_or_503_is_waited_out_whichever_request_gets_it(Play& play) {
  Scenario scenario = play.scenario();
  Rejection& rejection = scenario.images[0].rejection.value();
  rejection.status = play.each("status", {503, 429});
  rejection.stage = play.each("request", {Stage::manifest, Stage::token, Stage::layer});
  Sides{play, scenario}.expect_cured();
}

void time_spent_retrying_is_not_counted_as_queued(Play& play) {
  const Result result = play.run(play.scenario("brief-503"));
  play.at_least("attempts", result.count<event::Started>(), 2);
  play.at_most("seconds queued", to_seconds(result.last_finished().queued), 0.1);
}

void a_connection_that_is_reset_every_4_mb_gets_there(Play& play) {
  const Sides sides{play};
  sides.expect_cured();
  play.at_most("MB", sides.ours.megabytes(), 45);
}

void a_pod_that_joins_a_pull_after_a_push_gets_the_new_image(Play& play) {
  const Sides sides{play};
  // The new image shares its lower half with the old one.
  play.close_to("MB", sides.ours.megabytes(), 150, 2);
  sides.expect_as_fast(1);
}

// The second pod needs an attempt of its own, which must not wait for the end of the first.
void a_pod_that_joins_on_a_slow_registry_waits_no_longer_than_alone(Play& play) {
  Scenario scenario = play.scenario("dead-mirror");
  scenario.add_pod(play.each("joins at", {1.0, 45.0, 110.0}));
  const Sides sides{play, scenario};
  sides.expect_as_fast(0);
  sides.expect_as_fast(1);
}

void transient_errors_cool_down_only_their_own_registry(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "auto"})};
  scenario.registries.resize(2);
  scenario.add(0, 10).tries = 3;
  scenario.images[0].rejection = {.status = 429, .period = {0, 20}};
  scenario.add(10, 10);
  scenario.images[1].registry = 1;
  const Sides sides{play, scenario};
  play.at_most("the throttled wait", sides.ours.wait(0), 1.1 * sides.alone.wait(0) + error_hold);
  play.at_most("attempts", sides.ours.count<event::Started>("image0"), 11);
  play.at_most("the other wait", sides.ours.wait(1), 0.6);
}

}  // namespace

std::vector<Case> parity_cases() {
  return {
      {"slow-manifest", a_slow_manifest_is_asked_for_once},
      {"filling-cache", a_cache_that_fills_before_it_answers_gets_its_time},
      {"dead-mirror", a_dead_mirror_costs_no_more_than_it_must},
      {"refused-range", a_pause_fails_no_pull_whatever_status_range_gets},
      {"hiccup", it_costs_little_time_and_few_bytes},
      {"pushed-during-a-pause", it_costs_little_time_and_few_bytes},
      {"cutting-cache", an_image_that_can_never_come_whole_is_not_fetched_over_and_over},
      {"always-corrupt", an_image_that_can_never_come_whole_is_not_fetched_over_and_over},
      {"outage", an_outage_holds_a_pod_once_and_not_for_each_container},
      {"throttled-sidecar", a_throttled_sidecar_does_not_hold_up_the_application},
      {"lasting-429", a_lasting_429_is_not_hammered},
      {"joining-a-failing-pull", a_caller_that_joins_a_failing_pull_is_answered_in_bounded_time},
      {"expiring-credentials", credentials_that_expire_during_a_pause_cost_no_bytes},
      {"missing-image", a_refusal_comes_as_soon_and_is_the_runtimes_own},
      {"wrong-password", a_refusal_comes_as_soon_and_is_the_runtimes_own},
      {"plain-pull", a_lone_pull_from_a_healthy_registry_costs_nothing_more},
      {"hidden-503", the_fault_is_hidden_from_the_pod},
      {"token-fails-once", the_fault_is_hidden_from_the_pod},
      {"corrupt-once", a_layer_that_was_corrupted_once_is_fetched_again},
      {"expired-redirect", a_redirect_that_has_run_out_is_replaced},
      {"brief-503", a_brief_429_or_503_is_waited_out_whichever_request_gets_it},
      {"retrying-is-not-queued", time_spent_retrying_is_not_counted_as_queued},
      {"resets", a_connection_that_is_reset_every_4_mb_gets_there},
      {"pushed-tag", a_pod_that_joins_a_pull_after_a_push_gets_the_new_image},
      {"joining-a-slow-pull", a_pod_that_joins_on_a_slow_registry_waits_no_longer_than_alone},
      {"cool-down", transient_errors_cool_down_only_their_own_registry},
  };
}

}  // namespace pulld::simulation
