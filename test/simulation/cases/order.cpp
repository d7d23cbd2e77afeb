// The order in which healthy pulls are served.

#include "simulation/cases/cases.hpp"

namespace pulld::simulation {
namespace {

using namespace scheduler;

Scenario serial_or_auto(Play& play) {
  return {.policy = play.each_mode({"1", "auto"}), .runtime = play.each_containerd()};
}

void a_small_image_overtakes_a_large_one_which_loses_no_bytes(Play& play) {
  Scenario scenario = serial_or_auto(play);
  scenario.add(0, 800);
  scenario.add(2, 8);
  const Result result = play.run(scenario);
  play.at_most("the small one's wait", result.wait(1), 1);
  play.at_most("MB", result.megabytes(), 810);  // A cancel loses the bytes in flight.
}

void in_arrival_order_a_small_image_waits(Play& play) {
  Scenario scenario{.policy = fixed_policy(1)};
  scenario.policy.order = PullOrder::arrival;
  scenario.add(0, 800);
  scenario.add(2, 8);
  play.at_least("the small one's wait", play.run(scenario).wait(1), 18);
}

void equal_images_finish_one_after_another_on_any_link(Play& play) {
  Scenario scenario = serial_or_auto(play);
  scenario.link_rate = 1e6 * play.each("MB/s", {0.2, 5.0, 100.0, 500.0});
  scenario.unpack_rate = 20 * scenario.link_rate;
  const double each = 120;
  for (int i = 0; i < 4; ++i) scenario.add(0.1 * i, each * scenario.link_rate / 1e6);
  play.at_most("mean wait", play.run(scenario).mean_wait(), 1.25 * 2.5 * each);
}

void a_pull_that_is_nearly_done_is_not_paused(Play& play) {
  Scenario scenario = serial_or_auto(play);
  scenario.add(0, 200);
  scenario.add(4.9, 1);
  play.at_most("pauses", play.run(scenario).count<event::Paused>(), 0);
}

void many_waiting_pods_outrank_a_somewhat_smaller_image(Play& play) {
  Scenario scenario = serial_or_auto(play);
  // The single pod can wait for the others' image without breaking promise 8.
  scenario.add(0, 120);
  scenario.add(0.1, 200);
  scenario.pods.resize(11, scenario.pods.back());
  const Result result = play.run(scenario);
  play.at_most("the wait of the many", result.wait(1), result.wait(0));
}

void a_critical_pull_goes_first_and_a_background_pull_last(Play& play) {
  Scenario scenario = serial_or_auto(play);
  scenario.add(0, 200).priority = Priority::background;
  scenario.add(1, 400);
  scenario.add(2, 800).priority = Priority::critical;
  const Result result = play.run(scenario);
  play.at_most("the critical wait", result.wait(2), 23);
  play.at_least("the normal wait", result.wait(1), result.wait(2));
  play.at_least("the background wait", result.wait(0), result.wait(1));
}

void one_namespaces_hundred_images_do_not_hold_up_anothers_one(Play& play) {
  Scenario scenario = serial_or_auto(play);
  for (int i = 0; i < 100; ++i) scenario.add(0.001 * i, 20).pod_namespace = "busy";
  scenario.add(5, 40).pod_namespace = "quiet";
  play.at_most("wait", play.run(scenario).wait(100), 10);
  play.at_least("the wait without pulld", simulate_alone(scenario, 5).wait(100), 40);
}

void nothing_starves_behind_an_endless_stream_of_better_pulls(Play& play) {
  Scenario scenario = serial_or_auto(play);
  scenario.add(0, 200).priority = play.each("priority", {Priority::normal, Priority::background});
  for (int i = 0; i < 400; ++i) scenario.add(2 * i, 100);
  scenario.ends_with_pod = 0;
  play.at_most("wait", play.run(scenario).wait(0), 330);
}

void a_download_that_cannot_resume_is_not_thrown_away_again_and_again(Play& play) {
  Scenario scenario = serial_or_auto(play);
  scenario.registries[0].range = play.each("Range", {Range::ignored, Range::refused});
  scenario.add(0, 800);
  for (int i = 1; i <= 12; ++i) scenario.add(3 * i, 8);
  play.at_most("MB", play.run(scenario).megabytes(), 1.4 * 896);
}

void a_download_that_is_too_far_on_to_be_paused_gives_up_its_slot(Play& play) {
  Scenario scenario{.policy = fixed_policy(1), .runtime = play.each_containerd()};
  scenario.add(0, 2400, Fault::none, 1);
  scenario.add(35, 8);
  const Result result = play.run(scenario);
  play.at_most("pauses", result.count<event::Paused>(), 0);
  play.at_most("the small one's wait", result.wait(1), 3);
}

void an_image_that_is_on_the_node_does_not_wait_for_a_backlog(Play& play) {
  Scenario scenario{.policy = fixed_policy(1), .runtime = Runtime::without_progress};
  for (int i = 0; i < 5; ++i) scenario.add(0.1 * i, 400);
  scenario.add(1, 400);
  for (Blob& layer : scenario.images.back().layers) layer.present = true;
  play.at_most("wait", play.run(scenario).wait(5), 15);
}

void auto_widens_at_once_when_each_connection_is_capped(Play& play) {
  // The shared limit of containerd 2 is lifted, which pulld has to notice.
  Scenario scenario{.policy = adaptive_policy(), .runtime = play.each_containerd(), .permits = 48};
  scenario.link_rate = 100e6;
  scenario.registries[0] = {.latency = 0.15, .stream_rate = 2e6};
  for (int i = 0; i < 10; ++i) scenario.add(0.1 * i, 40);
  play.at_most("mean wait", play.run(scenario).mean_wait(),
               1.15 * simulate_alone(scenario).mean_wait());
}

void a_slow_registrys_pull_runs_beside_a_fast_ones(Play& play) {
  Scenario scenario{.policy = adaptive_policy()};
  scenario.registries.push_back({.total_rate = 2e6});
  scenario.add(0, 40);
  scenario.images[0].registry = 1;
  scenario.add(1, 760);
  const Result result = play.run(scenario);
  play.at_most("the slow one's wait", result.wait(0), 23);
  play.at_most("the fast one's wait", result.wait(1), 23);
}

void the_next_download_starts_while_the_last_one_unpacks(Play& play) {
  Scenario scenario{.policy = adaptive_policy(), .unpack_rate = 40e6};
  for (int i = 0; i < 2; ++i) scenario.add(0, 400, Fault::none, 1);
  play.at_most("the end", play.run(scenario).events.back().at, 31);
}

void where_unpacking_is_the_narrower_path_images_unpack_in_turn(Play& play) {
  Scenario scenario{.policy = adaptive_policy(), .link_rate = 500e6, .unpack_rate = 80e6};
  scenario.cores = play.each("cores", {2, 4, 16});
  for (int i = 0; i < 4; ++i) scenario.add(0.1 * i, 800, Fault::none, 4);
  play.at_most("mean wait", play.run(scenario).mean_wait(), 1.02 * best_kubelet_wait(scenario));
}

void a_small_image_does_not_wait_for_a_long_unpack(Play& play) {
  Scenario scenario{
      .policy = adaptive_policy(), .link_rate = 500e6, .unpack_rate = 80e6, .cores = 2};
  scenario.add(0, 4000);
  scenario.add(15, 100);
  play.at_most("the small one's wait", play.run(scenario).wait(1), 3.5);
}

void small_images_on_a_fast_link_do_not_all_unpack_together(Play& play) {
  Scenario scenario{.policy = adaptive_policy(),
                    .runtime = play.each_containerd(),
                    .link_rate = 500e6,
                    .unpack_rate = 20e6,
                    .cores = 2};
  for (int i = 0; i < 5; ++i) scenario.add(0.1 * i, 10, Fault::none, 3);
  play.at_most("mean wait, over that of unlimited pulls",
               play.run(scenario).mean_wait() / simulate_alone(scenario).mean_wait(), 0.9);
}

}  // namespace

std::vector<Case> order_cases() {
  return {
      {"overtaking", a_small_image_overtakes_a_large_one_which_loses_no_bytes},
      {"arrival-order", in_arrival_order_a_small_image_waits},
      {"equal-images", equal_images_finish_one_after_another_on_any_link},
      {"nearly-done", a_pull_that_is_nearly_done_is_not_paused},
      {"many-pods", many_waiting_pods_outrank_a_somewhat_smaller_image},
      {"priorities", a_critical_pull_goes_first_and_a_background_pull_last},
      {"busy-namespace", one_namespaces_hundred_images_do_not_hold_up_anothers_one},
      {"endless-stream", nothing_starves_behind_an_endless_stream_of_better_pulls},
      {"no-resume", a_download_that_cannot_resume_is_not_thrown_away_again_and_again},
      {"unpausable", a_download_that_is_too_far_on_to_be_paused_gives_up_its_slot},
      {"already-present", an_image_that_is_on_the_node_does_not_wait_for_a_backlog},
      {"capped-connections", auto_widens_at_once_when_each_connection_is_capped},
      {"slow-registry", a_slow_registrys_pull_runs_beside_a_fast_ones},
      {"download-during-unpack", the_next_download_starts_while_the_last_one_unpacks},
      {"small-unpacks", small_images_on_a_fast_link_do_not_all_unpack_together},
      {"few-cores", where_unpacking_is_the_narrower_path_images_unpack_in_turn},
      {"long-unpack", a_small_image_does_not_wait_for_a_long_unpack},
  };
}

}  // namespace pulld::simulation
