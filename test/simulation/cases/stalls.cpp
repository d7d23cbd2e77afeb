// Promises 3 and 4. The bounds here are those that docs/scheduling.md states.

#include <algorithm>

#include "simulation/cases/cases.hpp"

namespace pulld::simulation {
namespace {

using namespace std::chrono_literals;
using namespace scheduler;

Fault each_way_to_hang(Play& play) {
  return play.each("fault", {Fault::stall, Fault::mute, Fault::trickle});
}

// Stuck images from time 0, then one healthy image of 10 MB.
// The stuck ones are given up `patience` after it arrives.
void add_stuck_then_healthy(Scenario& scenario, int stuck, Fault fault, double arrives,
                            double patience) {
  for (int i = 0; i < stuck; ++i) scenario.add(0.01 * i, 20, fault).leaves_at = arrives + patience;
  scenario.add(arrives, 10);
}

// Under shared permits each stuck image may add 3 s.
void stuck_images_that_came_earlier_delay_a_healthy_one_by_seconds(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "2", "5", "unlimited", "auto"}),
                    .runtime = play.each_containerd()};
  const Fault fault = each_way_to_hang(play);
  const int stuck = play.each("stuck images", {1, 5, 30});
  const double arrives = play.each("arrives at", {1, 4, 20, 70});
  const double bound = scenario.runtime == Runtime::containerd_2 ? 7 + 3 * stuck : 7;
  add_stuck_then_healthy(scenario, stuck, fault, arrives, bound + 1);
  play.at_most("wait", play.run(scenario).wait(stuck), bound);
}

void each_stuck_image_that_comes_just_after_a_healthy_one_delays_it_by_seconds(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "2", "auto"}),
                    .runtime = play.each_containerd()};
  const Fault fault = each_way_to_hang(play);
  for (int i = 0; i < 11; ++i) {
    scenario.add(0.01 * i, 20, i == 2 ? Fault::none : fault).leaves_at = 200;
  }
  play.at_most("wait", play.run(scenario).wait(2), 7 + 3.5 * 8);
}

void a_huge_image_that_is_newest_after_a_stall_does_not_keep_the_slot(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "auto"}), .runtime = play.each_containerd()};
  add_stuck_then_healthy(scenario, 1, each_way_to_hang(play), 0.1, 200);
  scenario.add(0.2, 4000);
  play.at_most("the small one's wait", play.run(scenario).wait(1),
               scenario.runtime == Runtime::containerd_2 ? 10 : 7);
}

void a_pull_that_hangs_among_healthy_ones_makes_nothing_flap(Play& play) {
  const double megabytes = play.each("MB/s", {5, 10, 40});
  const double hangs_at = play.each("hangs at", {0.5, 1.0, 2.0, 2.5});
  Scenario scenario{.policy = adaptive_policy(), .link_rate = megabytes * 1e6};
  scenario.add(0, 10 * megabytes);
  scenario.add(hangs_at, 1.2 * megabytes, Fault::stall).leaves_at = 60;
  for (const double at : {3, 5, 7}) scenario.add(at, (at == 5 ? 1.2 : 0.6) * megabytes);
  const Result result = play.run(scenario);
  for (const Image& image : scenario.images) {
    if (image.stuck()) continue;
    play.at_most("pauses of " + image.name, result.count<event::Paused>(image.name), 4);
  }
  play.at_most("the large one's wait", result.wait(0), result.megabytes() / megabytes + 4);
}

void a_wait_for_the_first_byte_holds_a_large_image_back_for_a_moment_only(Play& play) {
  Scenario scenario{.policy = adaptive_policy()};
  scenario.add(0, 5, Fault::cold);
  scenario.images[0].delay = 30;
  scenario.add(play.each("arrives at", {0.0, 0.2, 1.0}), 200);
  play.at_most("the large one's wait", play.run(scenario).wait(1), 6.5);
}

void a_pull_that_was_displaced_is_not_shown_as_retrying(Play& play) {
  Scenario scenario{.policy = fixed_policy(1)};
  scenario.policy.max_slow = 1;
  add_stuck_then_healthy(scenario, 4, each_way_to_hang(play), 10, 30);
  for (int i = 0; i < 400; ++i) scenario.status_at.push_back(0.1 * i);
  const Result result = play.run(scenario);
  const auto retrying = [](const PullStatus& pull) {
    return pull.state == PullState::backing_off || pull.reason == WaitReason::retry;
  };
  play.at_least("pauses", result.count<event::Paused>(), 1);
  play.at_most("retries", result.count<event::Retrying>(), 0);
  play.expect("the status is read", !result.statuses.empty());
  play.expect("no status says retry", std::ranges::none_of(result.statuses, retrying));
}

void without_progress_data_a_stuck_image_gives_up_its_slot_at_the_threshold(Play& play) {
  Scenario scenario{.policy = fixed_policy(1), .runtime = Runtime::without_progress};
  scenario.policy.slow_threshold = 10s;
  const int stuck = play.each("stuck images", {1, 3, 10});
  add_stuck_then_healthy(scenario, stuck, Fault::stall, 1, 60);
  play.close_to("wait", play.run(scenario).wait(stuck), 10, 1);
}

void without_progress_data_one_stuck_image_leaves_room_for_others(Play& play) {
  Scenario scenario{.policy = fixed_policy(1), .runtime = Runtime::without_progress};
  scenario.add_image(20, Fault::stall);
  for (int i = 0; i < 6; ++i) {
    Pod& pod = scenario.add_pod(0);
    pod.credentials = "secret" + std::to_string(i);
    pod.leaves_at = 800;
  }
  scenario.add(play.each("arrives at", {1, 100, 400}), 10);
  play.at_most("wait", play.run(scenario).wait(6), 61);
}

void without_progress_data_a_pull_is_stopped_only_after_15_minutes_and_for_another(Play& play) {
  Scenario scenario{.policy = fixed_policy(1), .runtime = Runtime::without_progress};
  for (int i = 0; i < 4; ++i) scenario.add(i, 20, Fault::stall).leaves_at = 3000;
  play.at_most("pauses while none waits", play.run(scenario).count<event::Paused>(), 0);

  scenario.add(300, 10);
  const Result result = play.run(scenario);
  const auto pauses = result.times<event::Paused>();
  play.close_to("the first pause", pauses.empty() ? 0 : pauses.front(), 900, 1);
  play.at_most("wait", result.wait(4), 602);
}

void a_dead_connection_is_replaced_and_no_byte_is_fetched_twice(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "auto"}), .runtime = play.each_containerd()};
  scenario.add(0, 40, Fault::stall_once);
  const Result result = play.run(scenario);
  play.at_most("wait", result.wait(0), 5);
  play.close_to("MB", result.megabytes(), 40, 0.001);
}

void a_hopeless_pull_is_retried_ever_more_patiently_until_the_progress_timeout(Play& play) {
  const Fault fault = play.each("fault", {Fault::stall, Fault::mute});
  Scenario scenario{.policy = fixed_policy(1)};
  scenario.add(0, 20, fault);
  const Result result = play.run(scenario);
  play.expect("it ends for lack of progress",
              result.last_finished().result == PullResult::no_progress);
  play.close_to("the end", result.events.back().at, 300, 6);

  const auto starts = result.times<event::Started>();
  // A pull that has shown nothing holds nothing that another needs, so it is left to wait.
  play.expect("only a stalled pull is started again",
              (starts.size() > 1) == (fault == Fault::stall));
  // The last one only looks for bytes that do not show until an attempt ends.
  for (std::size_t i = 2; i + 1 < starts.size(); ++i) {
    play.at_least("the gap between attempts", starts[i] - starts[i - 1],
                  1.5 * (starts[i - 1] - starts[i - 2]));
  }
}

// The runtime restarts, and the registry refuses Range, so the bytes so far are lost.
void fetching_lost_bytes_again_is_neither_progress_nor_a_lack_of_it(Play& play) {
  const Fault fault = play.each("fault", {Fault::none, Fault::stall});
  const double lost_at = fault == Fault::none ? 30 : 14;
  Scenario scenario{.policy = fixed_policy(1), .outages = {{lost_at, lost_at + 1}}};
  scenario.policy.progress_timeout = 10s;
  scenario.registries[0].range = Range::refused;
  scenario.add(0, 2000, fault);
  const Result result = play.run(scenario);
  play.at_least("MB", result.megabytes(), fault == Fault::none ? 3000 : 1000);
  play.expect("only a healthy pull succeeds",
              result.calls[0].succeeded() == (fault == Fault::none));
}

void the_progress_timeout_stands_still_while_pulld_holds_a_pull_back(Play& play) {
  Scenario scenario{.policy = fixed_policy(1)};
  scenario.policy.progress_timeout = 5s;
  scenario.add(0, 2000);
  scenario.add(1, 1000);
  const Result result = play.run(scenario);
  play.expect("the large one comes", result.wait(0) < never);
  play.at_least("the large one's wait", result.wait(0), 70);
  play.at_most("the small one's wait", result.wait(1), 30);
}

void what_only_looks_like_a_stall_is_not_interrupted(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "2", "auto"}),
                    .runtime = play.each_containerd()};
  const auto cause = play.each<std::string_view>(
      "cause", {"a long unpack", "a slow link", "a cold cache", "a layer that another pull holds"});
  if (cause == "a long unpack") {
    scenario.unpack_rate = 1e6;
    scenario.add(0, 800);
  } else if (cause == "a slow link") {
    scenario.link_rate = 200e3;
    scenario.add(0, 30, Fault::none, 3);
  } else if (cause == "a cold cache") {
    scenario.add(0, 30, Fault::cold);
    // containerd 2 gives up by itself after 30 s.
    scenario.images[0].delay = scenario.runtime == Runtime::containerd_1 ? 35 : 28;
  } else {
    scenario.policy.max_parallel = 2;
    scenario.add(0, 800);
    scenario.add(1, 800);
    scenario.images[1].layers = scenario.images[0].layers;
    scenario.images[1].layers.push_back({"top", 1e6});
  }
  const Result result = play.run(scenario);
  play.at_most("pauses", result.count<event::Paused>(), 0);
  play.at_least("mean wait", result.mean_wait(), 15);
}

void a_pull_blocked_on_a_stuck_pulls_layer_takes_the_layer_over(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "2", "auto"})};
  scenario.add(0, 20, Fault::stall).leaves_at = 100;
  scenario.add(1, 20);
  scenario.images[1].layers[0] = scenario.images[0].layers[0];
  play.at_most("wait", play.run(scenario).wait(1), 5);
}

void with_no_progress_timeout_a_pull_waits_however_long_the_runtime_is_away(Play& play) {
  Scenario scenario{.policy = fixed_policy(1), .outages = {{1, 3600}}};
  scenario.policy.progress_timeout = 0s;
  scenario.add(0, 100);
  play.at_most("wait", play.run(scenario).wait(0), 3605);
}

}  // namespace

std::vector<Case> stall_cases() {
  return {
      {"stuck-earlier", stuck_images_that_came_earlier_delay_a_healthy_one_by_seconds},
      {"stuck-later", each_stuck_image_that_comes_just_after_a_healthy_one_delays_it_by_seconds},
      {"newest-is-huge", a_huge_image_that_is_newest_after_a_stall_does_not_keep_the_slot},
      {"no-flapping", a_pull_that_hangs_among_healthy_ones_makes_nothing_flap},
      {"cold-small-image", a_wait_for_the_first_byte_holds_a_large_image_back_for_a_moment_only},
      {"displaced", a_pull_that_was_displaced_is_not_shown_as_retrying},
      {"unseen-slow", without_progress_data_a_stuck_image_gives_up_its_slot_at_the_threshold},
      {"unseen-replicas", without_progress_data_one_stuck_image_leaves_room_for_others},
      {"unseen-stuck",
       without_progress_data_a_pull_is_stopped_only_after_15_minutes_and_for_another},
      {"reconnect", a_dead_connection_is_replaced_and_no_byte_is_fetched_twice},
      {"hopeless", a_hopeless_pull_is_retried_ever_more_patiently_until_the_progress_timeout},
      {"lost-bytes", fetching_lost_bytes_again_is_neither_progress_nor_a_lack_of_it},
      {"held-back", the_progress_timeout_stands_still_while_pulld_holds_a_pull_back},
      {"false-stall", what_only_looks_like_a_stall_is_not_interrupted},
      {"layer-takeover", a_pull_blocked_on_a_stuck_pulls_layer_takes_the_layer_over},
      {"no-timeout", with_no_progress_timeout_a_pull_waits_however_long_the_runtime_is_away},
  };
}

}  // namespace pulld::simulation
