// Observe-only mode, and the bytes that every mode reports as lost or spared.

#include "simulation/cases/cases.hpp"

namespace pulld::simulation {
namespace {

using namespace scheduler;

Policy observing(Policy policy) {
  policy.observe_only = true;
  return policy;
}

const event::Finished& finished(const Result& result, std::string_view image) {
  for (const auto& [at, event] : result.events) {
    const auto* found = std::get_if<event::Finished>(&event.what);
    if (found != nullptr && event.image == image) return *found;
  }
  return result.last_finished();
}

// 400 MB take 10 s on the link, and their last layer takes 0.7 s to unpack.
void a_lone_pull_has_the_same_phases_in_either_mode(Play& play) {
  Scenario scenario{.policy = fixed_policy(1),
                    .runtime = play.each("runtime", {Runtime::containerd_1, Runtime::containerd_2,
                                                     Runtime::crio, Runtime::without_progress})};
  scenario.add(0, 400);
  const event::Finished scheduled = play.run(scenario).last_finished();
  scenario.policy.observe_only = true;
  const event::Finished observed = play.run(scenario).last_finished();
  play.expect("the same times", observed.downloading == scheduled.downloading &&
                                    observed.unpacking == scheduled.unpacking);
  play.expect("the same bytes", observed.downloaded == scheduled.downloaded);
}

void a_stall_is_measured_and_holds_up_the_line(Play& play) {
  Scenario scenario{.policy = observing(fixed_policy(1)), .runtime = play.each_containerd()};
  scenario.add(0, 40, Fault::stall).leaves_at = 600;
  scenario.add(1, 4).priority = Priority::critical;
  const Result result = play.run(scenario);
  play.close_to("stalls", result.count<event::Stalled>("image0"), 1, 0);
  play.close_to("s queued", to_seconds(finished(result, "image1").queued), 599, 0.01);
}

void calls_over_the_rate_wait_in_order(Play& play) {
  Scenario scenario{.policy = observing(play.each_mode({"1", "5", "unlimited"}))};
  scenario.policy.rate = {.qps = 0.5, .burst = 2};
  for (int i = 0; i < 6; ++i) scenario.add(0.01 * i, 6 - i);
  const Result result = play.run(scenario);
  for (int i = 2; i < 6; ++i) {
    play.close_to("start", result.times<event::Started>(scenario.images[i].name).at(0),
                  2.0 * (i - 1), 0.01);
  }
}

void an_error_on_resuming_is_not_passed_on(Play& play) {
  Scenario scenario{.policy = fixed_policy(1), .runtime = play.each_containerd()};
  scenario.registries[0].range = Range::refused;
  scenario.registries[0].range_status = play.each("status", {416, 500});
  const bool hangs_up = play.each("its first caller hangs up", {false, true});
  scenario.add(0, 800);
  if (hangs_up) {
    scenario.pods[0].leaves_at = 2;
    scenario.add_pod(4);
  } else {
    scenario.add(2, 80);
  }
  scenario.reload = Reload{3, observing(scenario.policy)};
  const Result result = play.run(scenario);
  play.at_least("retries", result.count<event::Retrying>("image0"), 1);
  play.at_most("wait", result.wait(hangs_up ? 1 : 0), 30);
}

void a_reload_to_scheduling_passes_the_stuck_pull(Play& play) {
  Scenario scenario{.policy = observing(fixed_policy(1)), .runtime = play.each_containerd()};
  scenario.add(0, 40, Fault::stall).leaves_at = 600;
  scenario.add(1, 4);
  scenario.reload = Reload{100, fixed_policy(1)};
  play.close_to("the wait behind it", play.run(scenario).wait(1), 101, 2);
}

void bytes_that_a_pause_loses_are_counted(Play& play) {
  Scenario scenario{.policy = fixed_policy(1), .runtime = play.each_containerd()};
  const std::string_view range =
      play.each<std::string_view>("Range", {"honoured", "ignored", "refused"});
  if (range != "honoured")
    scenario.registries[0].range = range == "ignored" ? Range::ignored : Range::refused;
  scenario.add(0, 800);
  scenario.add(2, 20);
  const Result result = play.run(scenario);
  const double lost = result.traffic[0].bytes / 1e6 - 800;
  play.at_least("pauses", result.count<event::Paused>("image0"), 1);
  const auto counted = static_cast<double>(finished(result, "image0").refetched.value_or(-1));
  play.at_most("MB counted", counted / 1e6, lost);
  play.at_least("MB counted", counted / 1e6, std::max(0.0, lost - 4));
}

void bytes_that_a_reconnect_loses_on_crio_are_counted(Play& play) {
  Scenario scenario{.policy = fixed_policy(1), .runtime = Runtime::crio};
  scenario.add(0, 200, Fault::stall_once);
  const Result result = play.run(scenario);
  play.at_least("MB lost", result.megabytes() - 200, 20);
  play.close_to("MB counted", static_cast<double>(*result.last_finished().refetched) / 1e6,
                result.megabytes() - 200, 1);
}

}  // namespace

std::vector<Case> observing_cases() {
  return {
      {"observed-phases", a_lone_pull_has_the_same_phases_in_either_mode},
      {"observed-stall", a_stall_is_measured_and_holds_up_the_line},
      {"observed-rate", calls_over_the_rate_wait_in_order},
      {"observe-after-pause", an_error_on_resuming_is_not_passed_on},
      {"schedule-again", a_reload_to_scheduling_passes_the_stuck_pull},
      {"refetched", bytes_that_a_pause_loses_are_counted},
      {"refetched-crio", bytes_that_a_reconnect_loses_on_crio_are_counted},
  };
}

}  // namespace pulld::simulation
