// Promises 3, 4 and 8 on a runtime that shows bytes, but no sizes, and cannot resume.

#include "simulation/cases/cases.hpp"

namespace pulld::simulation {
namespace {

using namespace std::chrono_literals;
using namespace scheduler;

void a_healthy_image_starts_within_15_s_behind_any_number_of_stuck_ones(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "5", "unlimited", "auto"}),
                    .runtime = Runtime::crio};
  const Fault fault = play.each("fault", {Fault::stall, Fault::mute, Fault::trickle});
  const int stuck = play.each("stuck images", {1, 5, 40});
  const double arrives = play.each("arrives at", {1, 20, 100});
  const bool apart = play.each("each in its own namespace", {false, true});
  scenario.policy.max_slow = play.each("maxSlowPulls", {0, 3});
  for (int i = 0; i < stuck; ++i) {
    Pod& pod = scenario.add(0.01 * i, 20, fault);
    pod.leaves_at = arrives + 30;
    if (apart) pod.pod_namespace = "team" + std::to_string(i);
  }
  // With no place beside it, only an earlier pull can show that a long trickle is not the link.
  const bool needs_yardstick = scenario.policy.max_slow == 0 && arrives > 20;
  if (needs_yardstick) scenario.add(0.5, 10);
  scenario.add(arrives, 10);
  const Result result = play.run(scenario);
  const auto starts = result.times<event::Started>(scenario.images.back().name);
  play.at_most("its start", starts.empty() ? never : starts.front() - arrives, 15);
  play.at_most("its attempts", static_cast<double>(starts.size()), 1);
  play.expect("it comes", result.wait(scenario.pods.size() - 1) < never);
}

void failing_images_do_not_outrank_a_first_attempt(Play& play) {
  Scenario scenario{.policy = fixed_policy(1), .runtime = Runtime::crio};
  scenario.registries[0].manifest_delay = 2;
  const int failing = play.each("failing images", {3, 12});
  for (int i = 0; i < failing; ++i) {
    scenario.add(0.01 * i, 1);
    scenario.images.back().rejection = Rejection{};
  }
  scenario.add(1, 10);
  const auto starts = play.run(scenario).times<event::Started>(scenario.images.back().name);
  play.at_most("its start", starts.at(0), 3);
}

void a_pull_that_moves_is_never_restarted(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "2", "auto"}), .runtime = Runtime::crio};
  scenario.link_rate = play.each("kB/s", {40, 100, 300, 3000, 40'000}) * 1e3;
  scenario.unpack_rate =
      play.each("unpacking, as a share of the link", {10.0, 0.05}) * scenario.link_rate;
  scenario.policy.progress_timeout = 10s;
  const int layers = play.each("layers", {1, 8});
  for (int i = 0; i < 8; ++i) {
    scenario.add(2 * i, (i == 0 ? 100 : 10) * scenario.link_rate / 1e6, Fault::none, layers);
  }
  const Result result = play.run(scenario);
  play.at_most("pauses", result.count<event::Paused>(), 0);
  play.expect("all come", result.mean_wait() < never);
}

void a_dead_connection_is_replaced_once_it_has_cost_as_much_as_a_new_one(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "auto"}), .runtime = Runtime::crio};
  const double megabytes = play.each("MB", {40, 4000, 80'000});
  scenario.add(0, megabytes, Fault::stall_once);
  const Result result = play.run(scenario);
  const double whole = megabytes * 1e6 / scenario.link_rate;
  const double unpack = megabytes * 1e6 / scenario.unpack_rate;
  play.at_most("wait", result.wait(0), 1.6 * whole + unpack + 4);
  play.close_to("attempts", result.count<event::Started>(), 2, 0);
}

void a_hiccup_that_is_shorter_than_the_download_so_far_is_waited_out(Play& play) {
  Scenario scenario{.policy = fixed_policy(1), .runtime = Runtime::crio, .link_rate = 4e6};
  scenario.add(0, 50, Fault::hiccup, 1);
  scenario.images[0].after = 40e6;
  scenario.images[0].delay = 9;
  play.close_to("MB", play.run(scenario).megabytes(), 50, 0.001);
}

void a_silence_of_all_pulls_costs_at_most_one_of_them_its_bytes(Play& play) {
  Scenario scenario{.policy = play.each_mode({"5", "auto"}), .runtime = Runtime::crio};
  scenario.policy.max_slow = play.each("maxSlowPulls", {0, 3});
  const int running = scenario.policy.max_parallel.value_or(0);
  for (int i = 0; i < running; ++i) {
    scenario.add(0, 400, Fault::hiccup, 1);
    scenario.images.back().after = 300e6;
    scenario.images.back().delay = 25;
  }
  for (int i = 0; i < 20; ++i) scenario.add(1, 10, Fault::mute).leaves_at = 250;
  play.at_most("MB", play.run(scenario).megabytes(), 400 * running + 301);
}

void a_hopeless_pull_is_fetched_a_few_times_and_then_times_out(Play& play) {
  Scenario scenario{.policy = fixed_policy(1), .runtime = Runtime::crio};
  scenario.add(0, 20, play.each("fault", {Fault::stall, Fault::mute}));
  const Result result = play.run(scenario);
  play.expect("it ends for lack of progress",
              result.last_finished().result == PullResult::no_progress);
  play.close_to("the end", result.events.back().at, 300, 15);
  play.at_most("MB", result.megabytes(), 1.25 * 20);
}

void a_late_caller_keeps_the_bytes_of_one_that_has_left(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "auto"}), .runtime = Runtime::crio};
  scenario.add(0, 800).leaves_at = 10;
  scenario.add_pod(5);
  play.close_to("MB", play.run(scenario).megabytes(), 800, 0.001);
}

}  // namespace

std::vector<Case> crio_cases() {
  return {
      {"crio-stuck", a_healthy_image_starts_within_15_s_behind_any_number_of_stuck_ones},
      {"crio-failing", failing_images_do_not_outrank_a_first_attempt},
      {"crio-slow", a_pull_that_moves_is_never_restarted},
      {"crio-reconnect", a_dead_connection_is_replaced_once_it_has_cost_as_much_as_a_new_one},
      {"crio-hiccup", a_hiccup_that_is_shorter_than_the_download_so_far_is_waited_out},
      {"crio-outage", a_silence_of_all_pulls_costs_at_most_one_of_them_its_bytes},
      {"crio-hopeless", a_hopeless_pull_is_fetched_a_few_times_and_then_times_out},
      {"crio-late-caller", a_late_caller_keeps_the_bytes_of_one_that_has_left},
  };
}

}  // namespace pulld::simulation
