// Whole pods: fetching ahead, their order, and spec.priority.

#include <algorithm>

#include "simulation/cases/cases.hpp"

namespace pulld::simulation {
namespace {

using namespace scheduler;

Scenario watched(Play& play) {
  return {.policy = play.each_mode({"1", "auto", "unlimited"}),
          .runtime = play.each_containerd(),
          .fetches_ahead = true};
}

Pod& add_pod(Scenario& scenario, double at, std::initializer_list<double> megabytes) {
  Pod pod{.at = at, .asks_after = 0.5};
  for (const double size : megabytes) {
    pod.images.push_back(scenario.images.size());
    scenario.add_image(size);
  }
  return scenario.pods.emplace_back(pod);
}

double wait_without_prefetches(Play& play, Scenario scenario, std::size_t pod) {
  scenario.fetches_ahead = false;
  return play.run(scenario).wait(pod);
}

void an_image_comes_while_the_init_container_runs(Play& play) {
  Scenario scenario = watched(play);
  add_pod(scenario, 0, {10, 300}).init_time = 8;
  const Result result = play.run(scenario);
  play.at_most("wait", result.wait(0), 0.6 * wait_without_prefetches(play, scenario, 0));
  play.at_most("MB", result.megabytes(), 315);
}

// Not a byte is lost even where a stop would lose them all.
void the_kubelets_call_takes_over_a_download_with_any_login(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "auto"}),
                    .runtime = play.each("runtime", {Runtime::containerd_1, Runtime::containerd_2,
                                                     Runtime::crio, Runtime::without_progress}),
                    .fetches_ahead = true};
  scenario.registries[0].range = Range::ignored;
  Pod& pod = add_pod(scenario, 0, {400});
  pod.plugin_login = play.each("another token", {false, true});
  pod.asks_after = 6;
  const Result result = play.run(scenario);
  play.at_most("wait", result.wait(0), 12);
  play.at_most("MB", result.megabytes(), 401);
}

void what_is_needed_now_goes_first(Play& play) {
  Scenario scenario = watched(play);
  const bool same_namespace = play.each("same namespace", {true, false});
  const double later = play.each("MB needed later", {150.0, 900.0});
  add_pod(scenario, 0, {later}).asks_after = 60;
  add_pod(scenario, 1, {300}).pod_namespace = same_namespace ? "default" : "other";
  play.at_most("the wait of the pod that asks", play.run(scenario).wait(1),
               wait_without_prefetches(play, scenario, 1) + 0.7);
}

void prefetches_leave_tokens_for_the_kubelet(Play& play) {
  Scenario scenario = watched(play);
  scenario.policy.rate = {.qps = 0.1, .burst = 6};
  add_pod(scenario, 0, {1, 1, 1, 1, 1, 1, 1, 1, 1, 1}).asks_after = 200;
  add_pod(scenario, 3, {1});
  play.at_most("the second pod's wait", play.run(scenario).wait(1), 1.5);
}

void the_pod_that_lacks_least_goes_first(Play& play) {
  Scenario scenario{.policy = adaptive_policy(), .fetches_ahead = true};
  const bool link_is_busy = play.each("link is busy", {false, true});
  add_pod(scenario, 3, {80, 80, 80, 80, 80});
  add_pod(scenario, 3, {160});
  if (link_is_busy) add_pod(scenario, 0, {150});
  play.at_most("the wait of the pod with one image", play.run(scenario).wait(1),
               link_is_busy ? 6.5 : 5.5);
}

void a_failed_prefetch_changes_nothing_for_the_kubelet(Play& play) {
  Scenario scenario = watched(play);
  const int status = play.each("status", {503, 429, 401, 404});
  Pod& pod = add_pod(scenario, 0, {10});
  pod.asks_after = 30;
  // The kubelet's own call needs its retries.
  scenario.images[0].rejection =
      Rejection{.status = status, .period = {0, status > 404 ? 32.0 : 29.0}};
  const Result result = play.run(scenario);
  const auto starts = result.times<event::Started>();
  play.at_most(
      "attempts before the kubelet asks",
      static_cast<double>(std::ranges::count_if(starts, [](double at) { return at < 30; })), 1);
  play.at_most("wait", result.wait(0), 36);
}

// The cold cache looks stuck too, so only the order of the kubelet's calls tells the two apart.
void a_stuck_image_gains_no_place_in_line_by_its_prefetch(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "auto", "unlimited"}),
                    .runtime = Runtime::containerd_2,
                    .fetches_ahead = true};
  scenario.registries[0].manifest_delay = 2;
  scenario.add(0, 8, Fault::stall, 4).asks_after = play.each("stuck one asks after", {8.0, 100.0});
  Pod& cold = scenario.add(0.5, 60, Fault::cold, 3);
  cold.asks_after = play.each("cold one asks after", {0.5, 1.5, 4.0});
  cold.plugin_login = play.each("another token", {false, true});
  scenario.images[1].delay = 23;
  scenario.ends_with_pod = 1;
  play.at_most("the wait of the pod that asks first", play.run(scenario).wait(1),
               2 * wait_without_prefetches(play, scenario, 1));
}

// The stuck image can be fetched ahead, but the kubelet asks for the cold one first.
void check_cold_pull_after_stuck_one(Play& play, Scenario scenario, double at, double delay) {
  scenario.add(at, 8, Fault::stall, 4).asks_after = 8;
  const std::size_t cold = scenario.pods.size();
  scenario.add(at + 0.5, 60, Fault::cold, 3).asks_after = 0.5;
  scenario.images.back().delay = delay;
  scenario.ends_with_pod = cold;
  Scenario alone = scenario;
  alone.fetches_ahead = false;
  play.at_most("the cold pull's wait", play.run(scenario).wait(cold),
               1.1 * simulate_alone(alone).wait(cold) + 10);
}

// Its first step takes 23 s, and no other download has shown what the link can do.
void a_cold_cache_is_not_taken_for_a_slow_link(Play& play) {
  Scenario scenario = watched(play);
  scenario.fetches_ahead = play.each("fetches ahead", {true, false});
  scenario.link_rate = play.each("link", {200e6, 40e6, 4e6});
  scenario.registries[0].manifest_delay = 2;
  check_cold_pull_after_stuck_one(play, scenario, 0, 23);
}

// Another registry has shown what the link can do.
void a_cold_cache_is_not_taken_for_a_slow_registry(Play& play) {
  Scenario scenario = watched(play);
  scenario.link_rate = play.each("link", {40e6, 4e6});
  scenario.registries[0].manifest_delay = play.each("the manifest's delay", {0.0, 2.0});
  const double delay = play.each("the cache's delay", {5.0, 16.0, 23.0});
  scenario.registries.emplace_back();
  scenario.add(0, 20);
  scenario.images[0].registry = 1;
  check_cold_pull_after_stuck_one(play, scenario, 20, delay);
}

// The link is still busy when the cold pull arrives, so the stuck one takes the permits first.
void a_stuck_prefetch_returns_its_permits(Play& play) {
  Scenario scenario = watched(play);
  scenario.link_rate = 4e6;
  scenario.registries[0].manifest_delay = 2;
  scenario.add(0, 20);
  check_cold_pull_after_stuck_one(play, scenario, 8, play.each("the cache's delay", {5.0, 23.0}));
}

void a_prefetch_leaves_the_disk_reserve(Play& play) {
  Scenario scenario = watched(play);
  scenario.disk = {.total = 10e9, .used = 8e9};
  Pod& pod = add_pod(scenario, 0, {700});
  pod.asks_after = 60;
  pod.leaves_at = 59;
  play.at_most("MB", play.run(scenario).megabytes(), 100);
}

void a_higher_spec_priority_goes_first(Play& play) {
  Scenario scenario = watched(play);
  const bool same_namespace = play.each("same namespace", {true, false});
  for (int i = 0; i < 8; ++i) add_pod(scenario, 0.05 * i, {60}).spec_priority = 0;
  Pod& urgent = add_pod(scenario, 0.5, {160});
  urgent.spec_priority = play.each("priority", {1, 1'000'000});
  urgent.pod_namespace = same_namespace ? "default" : "other";
  // Equal shares would take 16 s. Without a limit, the others give way only after their 2 s turn.
  play.at_most("its wait", play.run(scenario).wait(8), scenario.policy.max_parallel ? 7.5 : 9);
}

void no_spec_priority_starves_a_pod_or_passes_a_critical_one(Play& play) {
  Scenario scenario = watched(play);
  const bool is_critical = play.each("critical", {false, true});
  for (int i = 0; i < 100; ++i) add_pod(scenario, 0, {200}).spec_priority = 1'000'000;
  Pod& other = add_pod(scenario, 5, {200});
  other.spec_priority = 0;
  other.pod_namespace = "other";
  other.priority = is_critical ? Priority::critical : Priority::normal;
  scenario.ends_with_pod = 100;
  play.at_most("its wait", play.run(scenario).wait(100), is_critical ? 12 : 5 * 13 + 15);
}

}  // namespace

std::vector<Case> pod_cases() {
  return {
      {"slow-init", an_image_comes_while_the_init_container_runs},
      {"take-over", the_kubelets_call_takes_over_a_download_with_any_login},
      {"needed-now", what_is_needed_now_goes_first},
      {"prefetch-tokens", prefetches_leave_tokens_for_the_kubelet},
      {"whole-pods", the_pod_that_lacks_least_goes_first},
      {"failed-prefetch", a_failed_prefetch_changes_nothing_for_the_kubelet},
      {"stuck-prefetch", a_stuck_image_gains_no_place_in_line_by_its_prefetch},
      {"cold-first-step", a_cold_cache_is_not_taken_for_a_slow_link},
      {"cold-new-registry", a_cold_cache_is_not_taken_for_a_slow_registry},
      {"stuck-prefetch-permits", a_stuck_prefetch_returns_its_permits},
      {"prefetch-reserve", a_prefetch_leaves_the_disk_reserve},
      {"spec-priority", a_higher_spec_priority_goes_first},
      {"spec-priority-flood", no_spec_priority_starves_a_pod_or_passes_a_critical_one},
  };
}

}  // namespace pulld::simulation
