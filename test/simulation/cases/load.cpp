// Promise 10, case by case, and pulls that share a layer or a caller.

#include <algorithm>

#include "simulation/cases/cases.hpp"
#include "simulation/checks/fairness.hpp"

namespace pulld::simulation {
namespace {

using namespace scheduler;

template <int Seconds>
void the_first_pod_waits_at_most(Play& play) {
  play.at_most("wait", play.run(play.scenario()).wait(0), Seconds);
}

double longest_wait(const Result& result, std::size_t first_pods) {
  double longest = 0;
  for (std::size_t pod = 0; pod < first_pods; ++pod) longest = std::max(longest, result.wait(pod));
  return longest;
}

const Call& call_of(const Result& result, std::size_t pod) {
  return *std::ranges::find(result.calls, pod, &Call::pod);
}

double calls_with(const Result& result, std::optional<PullResult> answer) {
  return static_cast<double>(std::ranges::count(result.calls, answer, &Call::result));
}

void one_namespace_cannot_fill_the_queue_for_the_others(Play& play) {
  const Result result = play.run(play.scenario());
  play.at_most("wait", result.wait(0), 5);
  play.at_least("calls turned away", calls_with(result, PullResult::queue_full), 61);
}

void a_flood_from_9900_namespaces_is_queued_with_few_events(Play& play) {
  const Result result = play.run(play.scenario());
  play.expect("no call fails", std::ranges::none_of(result.calls, &Call::failed));
  play.at_most("events", static_cast<double>(result.events.size()), 5 * 9'900);
}

void a_shutdown_answers_a_flood_at_once(Play& play) {
  Scenario scenario = play.scenario("many-namespaces");
  scenario.shutdown_at = 1;
  const Result result = play.run(scenario);
  play.at_least("calls told of the shutdown", calls_with(result, PullResult::shutdown), 9'900);
  play.at_most("the last event", result.events.back().at, 1);
}

void a_backlog_of_a_thousand_pulls_holds_up_no_other_namespace(Play& play) {
  Scenario scenario = play.scenario();
  scenario.policy = play.each_mode({"auto", "1"});
  play.at_most("wait", longest_wait(play.run(scenario), 2), 8);
}

void an_image_of_120_layers_is_fetched_once(Play& play) {
  const Result result = play.run(play.scenario());
  play.at_most("MB", result.megabytes(), 1.1 * 122);
  play.expect("both images come", longest_wait(result, 2) < never);
}

void a_runtime_that_hangs_for_longer_than_the_progress_timeout_fails_no_pull(Play& play) {
  play.at_most("wait", longest_wait(play.run(play.scenario()), 11), 40);
}

void a_storm_of_hang_ups_and_restarts_keeps_the_bytes(Play& play) {
  const Result result = play.run(play.scenario());
  play.at_most("MB", result.megabytes(), 1.25 * 240);
  play.at_most("wait", longest_wait(result, 8), 40);
}

void a_pull_outlives_a_restart_of_the_runtime_with_its_bytes(Play& play) {
  const Result result = play.run(play.scenario());
  play.at_most("wait", result.wait(0), 20);
  play.at_most("MB", result.megabytes(), 105);
}

void a_pull_behind_a_layer_stuck_outside_pulld_ends_at_the_progress_timeout(Play& play) {
  const Call call = call_of(play.run(play.scenario()), 0);
  play.at_most("the call's seconds", call.ended - call.asked, 30);
  play.expect("it ends for lack of progress", call.result == PullResult::no_progress);
}

void pulls_that_share_a_stuck_layer_fail_together(Play& play) {
  const Result result = play.run(play.scenario());
  play.at_most("the last answer", std::ranges::max(result.calls, {}, &Call::ended).ended, 35);
  play.expect("every call fails", std::ranges::all_of(result.calls, &Call::failed));
}

void joining_another_namespaces_pull_does_not_mean_joining_its_backlog(Play& play) {
  const auto images_ahead = [&play](const Scenario& scenario) {
    return calls_with(play.run(scenario), PullResult::success) / 3;
  };
  Scenario scenario = play.scenario();
  const double with_the_join = images_ahead(scenario);
  scenario.pods.pop_back();
  play.at_most("images served first", with_the_join, images_ahead(scenario) + 5);
}

void a_success_is_credited_to_a_pod_that_got_the_image(Play& play) {
  const Result result = play.run(play.scenario());
  play.expect("it succeeds", result.last_finished().result == PullResult::success);
  play.expect("the event names the pod that stayed",
              result.events.back().event.pod_namespace == "shop");
}

void background_pulls_get_their_share_by_what_they_use(Play& play) {
  // Together they need 5 s of the link, and have a seventeenth of it.
  play.at_most("wait", longest_wait(play.run(play.scenario()), 20), 150);
}

void the_turns_of_a_background_pull_are_long_enough_to_fetch_something(Play& play) {
  const Scenario scenario = play.scenario();
  const Result result = play.run(scenario);
  play.at_most("wait", result.wait(0), fair_wait(scenario, scenario.pods[0]));
  play.at_least("MB an attempt",
                result.traffic[0].bytes / 1e6 / result.count<event::Started>("image0"), 10);
}

void the_turn_of_a_background_pull_holds_up_no_critical_pull(Play& play) {
  play.at_most("wait", longest_wait(play.run(play.scenario()), 20), 5);
}

void a_caller_that_joins_an_old_pull_gets_its_own_timeout(Play& play) {
  const Result result = play.run(play.scenario());
  play.expect("the later caller succeeds", call_of(result, 0).succeeded());
  play.expect("the first times out", call_of(result, 1).result == PullResult::timeout);
  play.close_to("the time-out", call_of(result, 1).ended, 20, 0.1);
}

void a_reloads_new_limits_reach_the_pulls_that_wait(Play& play) {
  play.at_most("wait", longest_wait(play.run(play.scenario()), 5), 7);
}

}  // namespace

std::vector<Case> load_cases() {
  return {
      {"critical-dead-connection", the_first_pod_waits_at_most<15>},
      {"always-pods", the_first_pod_waits_at_most<12>},
      {"mute-stream", the_first_pod_waits_at_most<25>},
      {"missing-stream", the_first_pod_waits_at_most<25>},
      {"full-disk", the_first_pod_waits_at_most<28>},
      {"stuck-outside", the_first_pod_waits_at_most<7>},
      {"full-queue", one_namespace_cannot_fill_the_queue_for_the_others},
      {"many-namespaces", a_flood_from_9900_namespaces_is_queued_with_few_events},
      {"shutdown-in-a-flood", a_shutdown_answers_a_flood_at_once},
      {"backlog", a_backlog_of_a_thousand_pulls_holds_up_no_other_namespace},
      {"deep-image", an_image_of_120_layers_is_fetched_once},
      {"frozen-runtime", a_runtime_that_hangs_for_longer_than_the_progress_timeout_fails_no_pull},
      {"restarts", a_storm_of_hang_ups_and_restarts_keeps_the_bytes},
      {"runtime-restart", a_pull_outlives_a_restart_of_the_runtime_with_its_bytes},
      {"blocked-outside", a_pull_behind_a_layer_stuck_outside_pulld_ends_at_the_progress_timeout},
      {"shared-stuck-layer", pulls_that_share_a_stuck_layer_fail_together},
      {"joining-a-backlog", joining_another_namespaces_pull_does_not_mean_joining_its_backlog},
      {"first-caller-leaves", a_success_is_credited_to_a_pod_that_got_the_image},
      {"small-background-pulls", background_pulls_get_their_share_by_what_they_use},
      {"large-background-pull", the_turns_of_a_background_pull_are_long_enough_to_fetch_something},
      {"critical-among-background", the_turn_of_a_background_pull_holds_up_no_critical_pull},
      {"late-joiner", a_caller_that_joins_an_old_pull_gets_its_own_timeout},
      {"raised-limit", a_reloads_new_limits_reach_the_pulls_that_wait},
  };
}

}  // namespace pulld::simulation
