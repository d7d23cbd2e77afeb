// The disk guard, and what holds background pulls back.

#include <algorithm>

#include "simulation/cases/cases.hpp"

namespace pulld::simulation {
namespace {

using namespace scheduler;

constexpr double megabyte = 1e6;

Scenario on_disk(Play& play, const Disk& megabytes) {
  Scenario scenario{.policy = play.each_mode({"1", "unlimited", "auto"}),
                    .runtime = play.each_containerd(),
                    .disk = megabytes};
  for (double* bytes : {&scenario.disk.total, &scenario.disk.used, &scenario.disk.reclaimable}) {
    *bytes *= megabyte;
  }
  return scenario;
}

bool is_refused(const Result& result, std::size_t pod) {
  return std::ranges::any_of(result.calls, [pod](const Call& call) {
    return call.pod == pod && call.result == PullResult::no_space;
  });
}

void an_image_that_cannot_fit_is_refused_at_once(Play& play) {
  Scenario scenario = on_disk(play, {.total = 10'000, .used = 9'685, .reclaimable = 50});
  scenario.add(0, play.each("MB", {500, 200}));
  const Result result = play.run(scenario);
  play.expect("it is refused", is_refused(result, 0));
  play.at_most("MB", result.megabytes(), 25);
  const Shortage& shortage = result.last_finished().shortage;
  play.close_to("the room, in MB", static_cast<double>(shortage.room) / megabyte, 365, 25);
  play.expect("it needs more than that", shortage.needed > shortage.room);
}

void an_image_that_just_fits_is_never_refused(Play& play) {
  Scenario scenario = on_disk(play, {.total = 10'000, .used = 9'599});
  scenario.add(0, 200, Fault::none, play.each("layers", {1, 7}));
  const Result result = play.run(scenario);
  play.at_most("wait", result.wait(0), 6.5);
  play.at_most("pauses", result.count<event::Paused>(), 0);
}

void layers_that_are_on_the_node_need_no_room(Play& play) {
  Scenario scenario = on_disk(play, {.total = 10'000, .used = 9'900});
  scenario.inspections.looks_to_size = play.each("looks to size", {0, 2});
  scenario.add(0, 40);
  scenario.images[0].layers.insert(scenario.images[0].layers.begin(), {"base", 900e6, true});
  play.expect("it comes", play.run(scenario).wait(0) < never);
}

void images_that_do_not_fit_together_come_in_turn(Play& play) {
  Scenario scenario = on_disk(play, {.total = 10'000, .used = 8'900});
  for (int i = 0; i < 3; ++i) scenario.add(0.01 * i, 250);
  const Result result = play.run(scenario);
  const auto came = std::ranges::count_if(result.calls, &Call::succeeded);
  play.close_to("images that came", static_cast<double>(came), 2, 0);
  play.expect("the other is refused", is_refused(result, 1) || is_refused(result, 2));
  play.at_most("the disk's use", result.most_disk_used, scenario.disk.total);
}

void a_stuck_pull_keeps_no_room_from_others(Play& play) {
  Scenario scenario = on_disk(play, {.total = 10'000, .used = 9'000});
  scenario.add(0, 400, play.each("fault", {Fault::stall, Fault::trickle})).leaves_at = 100;
  scenario.add(1, 100);
  play.at_most("wait", play.run(scenario).wait(1), 25);
}

void an_image_that_fits_after_the_image_gc_waits_for_it(Play& play) {
  const double delay = play.each("the GC comes after", {10.0, 50.0, never});
  Scenario scenario = on_disk(
      play, {.total = 2'000, .used = 1'500, .reclaimable = 1'400, .collected_after = delay});
  scenario.add(0, 800, Fault::none, 1);
  const Result result = play.run(scenario);
  play.expect("it comes only if the GC does", result.calls[0].succeeded() == (delay < never));
  play.expect("or else is refused", is_refused(result, 0) == (delay == never));
  play.at_most("the end", result.calls[0].ended, 80);
  play.at_most("the disk's use", result.most_disk_used, 0.99 * scenario.disk.total);
}

void a_pre_pull_stays_clear_of_the_kubelets_thresholds(Play& play) {
  const Runtime runtime =
      play.each("runtime", {Runtime::containerd_1, Runtime::containerd_2, Runtime::crio});
  const double megabytes = play.each("MB", {200, 480, 800});
  Scenario scenario{.policy = adaptive_policy(),
                    .runtime = runtime,
                    .disk = {.total = 10e9, .used = 7e9, .expansion = 2.5}};
  Pod& pod = scenario.add(0, megabytes);
  pod.priority = Priority::background;
  pod.pre_pull = true;
  pod.leaves_at = 1000;
  const Result result = play.run(scenario);
  play.expect("it comes only if it fits", result.calls[0].succeeded() == (megabytes == 200));
  play.at_most("the disk's use", result.most_disk_used, 8.5e9);
  play.at_most("the link's use", result.bytes_sent() / (1000 * scenario.link_rate), 0.06);
}

void a_pre_pull_that_hardly_grows_is_not_refused_on_a_guess(Play& play) {
  Scenario scenario = on_disk(play, {.total = 100'000, .used = 70'000});
  Pod& pod = scenario.add(0, 6'500, Fault::none, play.each("layers", {1, 7}));
  pod.priority = Priority::background;
  pod.pre_pull = true;
  pod.leaves_at = 1000;
  const Result result = play.run(scenario);
  play.expect("it comes", result.calls[0].succeeded());
  play.close_to("MB", result.megabytes(), 6'500, 10);
}

void a_background_pod_waits_for_one_image_gc_only(Play& play) {
  Scenario scenario = on_disk(play, {.total = 10'000, .used = 8'400});
  scenario.add(0, 200).priority = Priority::background;
  scenario.add(1, 20);
  const Result result = play.run(scenario);
  play.close_to("its wait", result.wait(0), 305, 5);
  play.at_most("a normal pod's wait", result.wait(1), 2);
}

void background_pulls_keep_to_their_cap(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "auto"}),
                    .runtime = play.each(
                        "runtime", {Runtime::containerd_1, Runtime::containerd_2, Runtime::crio})};
  scenario.policy.background_rate = 4'000'000;
  const double megabytes = scenario.runtime == Runtime::crio ? 40 : 1000;
  for (int i = 0; i < 2000 / megabytes; ++i) {
    scenario.add(scenario.runtime == Runtime::crio ? 2 * i : 0, megabytes).priority =
        Priority::background;
  }
  scenario.add(100, 200);
  const Result result = play.run(scenario);
  double last = 0;
  for (const Call& call : result.calls) last = std::max(last, call.ended);
  play.close_to("MB/s", 2000 / last, 4, scenario.runtime == Runtime::crio ? 1.9 : 0.5);
  play.close_to("MB", result.megabytes(), 2200, 40);
  play.at_most("a normal pod's wait", result.wait(scenario.pods.size() - 1), 9);
}

}  // namespace

std::vector<Case> disk_cases() {
  return {
      {"too-large", an_image_that_cannot_fit_is_refused_at_once},
      {"just-fits", an_image_that_just_fits_is_never_refused},
      {"present-layers-fit", layers_that_are_on_the_node_need_no_room},
      {"fit-in-turn", images_that_do_not_fit_together_come_in_turn},
      {"stuck-on-disk", a_stuck_pull_keeps_no_room_from_others},
      {"fits-after-gc", an_image_that_fits_after_the_image_gc_waits_for_it},
      {"pre-pull-reserve", a_pre_pull_stays_clear_of_the_kubelets_thresholds},
      {"pre-pull-of-weights", a_pre_pull_that_hardly_grows_is_not_refused_on_a_guess},
      {"background-pod-reserve", a_background_pod_waits_for_one_image_gc_only},
      {"background-cap", background_pulls_keep_to_their_cap},
  };
}

}  // namespace pulld::simulation
