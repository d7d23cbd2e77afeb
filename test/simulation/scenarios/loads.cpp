#include <string>

#include "simulation/scenarios/named.hpp"

namespace pulld::simulation {
namespace {

using namespace std::chrono_literals;
using scheduler::Priority;

// The pod that the case is about. All others leave once it has its image.
Pod& add_subject(Scenario& scenario, double at, double megabytes, Fault fault = Fault::none) {
  scenario.ends_with_pod = scenario.pods.size();
  Pod& pod = scenario.add(at, megabytes, fault);
  pod.pod_namespace = "shop";
  return pod;
}

void make_critical(Pod& pod) {
  pod.pod_namespace = "kube-system";
  pod.priority = Priority::critical;
}

struct Stream {
  double from = 0;
  double gap = 0;
  int pods = 0;
  double megabytes = 0.1;
  Fault fault = Fault::none;
  std::string pod_namespace = "batch";
};

void add_stream(Scenario& scenario, const Stream& stream) {
  for (int i = 0; i < stream.pods; ++i) {
    scenario.add(stream.from + i * stream.gap, stream.megabytes, stream.fault, 1).pod_namespace =
        stream.pod_namespace;
  }
}

void put_on_base(Scenario& scenario, double megabytes) {
  auto& layers = scenario.images.back().layers;
  layers.insert(layers.begin(), {"base", megabytes * 1e6});
}

void critical_dead_connection(Scenario& scenario) {
  make_critical(add_subject(scenario, 0, 20, Fault::stall_once));
  add_stream(scenario, {.from = 0.25, .pods = 160});
}

void always_pods(Scenario& scenario) {
  add_subject(scenario, 5, 10);
  for (int i = 0; i < 30; ++i) scenario.add_image(0.1, Fault::none, 1).layers[0].present = true;
  for (std::size_t i = 0; i < 600; ++i) {
    scenario.pods.push_back(
        {.at = 0.1 * static_cast<double>(i), .images = {1 + i % 30}, .pod_namespace = "batch"});
  }
}

void mute_stream(Scenario& scenario) {
  scenario.policy = fixed_policy(1);
  add_subject(scenario, 5, 100);
  add_stream(scenario, {.gap = 2, .pods = 30, .fault = Fault::mute});
}

void missing_stream(Scenario& scenario) {
  scenario.policy = fixed_policy(1);
  add_subject(scenario, 0, 200);
  add_stream(scenario, {0.25, 0.1, 600, 0.1, Fault::missing, "shop"});
}

void full_queue(Scenario& scenario) {
  scenario.policy = fixed_policy(std::nullopt);
  add_subject(scenario, 3, 1).request_bytes = 2'000;
  scenario.add_image(1, Fault::mute);
  for (const auto& [bytes, count] : {std::pair{250'000, 600}, {20'000, 20}, {1'000, 30}}) {
    for (int i = 0; i < count; ++i) {
      Pod& pod = scenario.add_pod(0.001 * static_cast<double>(scenario.pods.size()));
      pod.pod_namespace = "batch";
      pod.request_bytes = bytes;
    }
  }
}

void many_namespaces(Scenario& scenario) {
  for (int i = 0; i < 9'900; ++i) {
    Pod& pod = scenario.add(0.0001 * i, 1, Fault::mute, 1);
    pod.pod_namespace = "team" + std::to_string(i);
    pod.leaves_at = 10;
  }
}

void backlog(Scenario& scenario) {
  make_critical(scenario.add(2, 40));
  add_subject(scenario, 10, 40);
  add_stream(scenario, {.pods = 1'000, .fault = Fault::missing});
}

void deep_image(Scenario& scenario) {
  scenario.policy = fixed_policy(1);
  scenario.add(0, 120, Fault::none, 120);
  scenario.add(0.8, 2);
}

// While the runtime hangs, callers come and give up after half a second.
void frozen_runtime(Scenario& scenario) {
  scenario.policy.progress_timeout = 8s;
  scenario.hangs = {{0.6, 12.6}};
  scenario.add(0, 100);
  add_stream(scenario, {.from = 12.6, .pods = 10});
  for (std::size_t i = 0; i < 240; ++i) {
    const double at = 0.6 + 0.05 * static_cast<double>(i);
    scenario.pods.push_back({.at = at,
                             .images = {1 + i % 10},
                             .credentials = "secret" + std::to_string(i),
                             .leaves_at = at + 0.5});
  }
}

// Eight images are asked for again and again. Each time the callers hang up, or the runtime stops.
void restarts(Scenario& scenario) {
  constexpr int turns = 15;
  add_stream(scenario, {.from = 2 * turns, .pods = 8, .megabytes = 30});
  for (int turn = 0; turn < turns; ++turn) {
    const double at = 2 * turn;
    const double ends = at + 0.1 * (1 + turn % 4);
    if (turn % 3 == 2) scenario.outages.push_back({ends, ends + 0.5});
    for (std::size_t image = 0; image < 8; ++image) {
      scenario.pods.push_back({.at = at, .images = {image}, .leaves_at = ends + 0.1});
    }
  }
}

void runtime_restart(Scenario& scenario) {
  scenario.add(0, 100);
  scenario.outages = {{0.6, 3.6}};
}

void full_disk(Scenario& scenario) {
  Pod& pod = scenario.add(0, 60, Fault::none, 1);
  pod.pre_pull = true;
  pod.priority = Priority::background;
  scenario.disk_full = {{0, 3}};
}

// It is not pulld's, and hangs within a layer that other images have too.
void add_outside_pull(Scenario& scenario) {
  Pod& pod = scenario.add(0, 1, Fault::stall);
  pod.bypasses_pulld = true;
  pod.leaves_at = 600;
  // With three layers it would hold every permit of containerd 2, and nothing could be pulled.
  scenario.images.back().layers = {{"base", 30e6}};
}

void stuck_outside(Scenario& scenario) {
  scenario.policy = fixed_policy(1);
  add_subject(scenario, 3.5, 1);
  add_outside_pull(scenario);
  for (int i = 0; i < 2; ++i) {
    scenario.add(1.5, 1);
    put_on_base(scenario, 30);
  }
}

void blocked_outside(Scenario& scenario) {
  scenario.policy = fixed_policy(1);
  scenario.policy.progress_timeout = 5s;
  scenario.add(1.5, 1);
  put_on_base(scenario, 30);
  add_outside_pull(scenario);
}

void shared_stuck_layer(Scenario& scenario) {
  scenario.policy.progress_timeout = 15s;
  for (int i = 0; i < 5; ++i) {
    scenario.add(0, 0.1, Fault::stall, 1);
    put_on_base(scenario, 10);
  }
}

// The last pod, of the namespace with the backlog, asks first for the subject's image.
void joining_a_backlog(Scenario& scenario) {
  scenario.policy = fixed_policy(1);
  scenario.link_rate = 8e6;
  add_subject(scenario, 0.5, 2);
  for (int i = 0; i < 30; ++i) {
    scenario.add_image(2, Fault::none, 1);
    for (int replica = 0; replica < 3; ++replica) scenario.add_pod(0).pod_namespace = "batch";
  }
  scenario.pods.push_back({.at = 0.1, .images = {0}, .pod_namespace = "batch"});
}

void first_caller_leaves(Scenario& scenario) {
  scenario.link_rate = 4e6;
  scenario.add(0.3, 10).pod_namespace = "shop";
  scenario.add_pod(0).leaves_at = 0.6;
}

// For ten minutes, normal pulls want a quarter more than the link carries.
void add_saturating_stream(Scenario& scenario) {
  add_stream(scenario, {.gap = 2, .pods = 300, .megabytes = 100});
}

void small_background_pulls(Scenario& scenario) {
  for (int i = 0; i < 20; ++i) scenario.add(1, 10).priority = Priority::background;
  add_saturating_stream(scenario);
}

void large_background_pull(Scenario& scenario) {
  add_subject(scenario, 1, 400).priority = Priority::background;
  add_saturating_stream(scenario);
}

// Critical pulls come all the while that a huge background pull is owed its share.
void critical_among_background(Scenario& scenario) {
  for (int i = 0; i < 20; ++i) make_critical(scenario.add(15 + 29 * i, 40));
  scenario.add(1, 4000).priority = Priority::background;
  add_saturating_stream(scenario);
}

void late_joiner(Scenario& scenario) {
  scenario.policy.pull_timeout = 20s;
  scenario.add(18, 1000);
  scenario.add_pod(0);
}

void raised_limit(Scenario& scenario) {
  scenario.policy = fixed_policy(1);
  scenario.policy.rate = {.qps = 0.01, .burst = 1};
  add_stream(scenario, {.pods = 5});
  scenario.reload = Reload{5, fixed_policy(5)};
}

}  // namespace

std::vector<Named> load_scenarios() {
  return {{"critical-dead-connection", critical_dead_connection},
          {"always-pods", always_pods},
          {"mute-stream", mute_stream},
          {"missing-stream", missing_stream},
          {"full-queue", full_queue},
          {"many-namespaces", many_namespaces},
          {"backlog", backlog},
          {"deep-image", deep_image},
          {"frozen-runtime", frozen_runtime},
          {"restarts", restarts},
          {"runtime-restart", runtime_restart},
          {"full-disk", full_disk},
          {"stuck-outside", stuck_outside},
          {"blocked-outside", blocked_outside},
          {"shared-stuck-layer", shared_stuck_layer},
          {"joining-a-backlog", joining_a_backlog},
          {"first-caller-leaves", first_caller_leaves},
          {"small-background-pulls", small_background_pulls},
          {"large-background-pull", large_background_pull},
          {"critical-among-background", critical_among_background},
          {"late-joiner", late_joiner},
          {"raised-limit", raised_limit}};
}

}  // namespace pulld::simulation
