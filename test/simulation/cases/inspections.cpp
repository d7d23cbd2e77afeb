// Inspections that come late or fail.

#include "simulation/cases/cases.hpp"

namespace pulld::simulation {
namespace {

using namespace std::chrono_literals;
using namespace scheduler;

void poor_inspections_cost_a_healthy_pull_neither_its_time_nor_its_bytes(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "auto"}), .runtime = play.each_containerd()};
  scenario.policy.progress_timeout = 10s;
  scenario.add(0, 1200);
  Inspections& inspections = scenario.inspections;
  const auto trouble = play.each<std::string_view>(
      "inspections", {"come late", "often fail", "fail at first", "fail later", "lag on unpacks"});
  if (trouble == "come late") {
    inspections.late_chance = play.each("share that is late", {0.02, 1.0});
    inspections.late_delay = 8;
  } else if (trouble == "often fail") {
    inspections.failure_chance = 0.5;
  } else if (trouble == "lag on unpacks") {
    scenario.unpack_rate = 5e6;
    inspections.usage_period = 60;
  } else {
    inspections.blind = {{trouble == "fail at first" ? 0.0 : 5.0, 25}};
  }
  const Result result = play.run(scenario);
  play.at_most("attempts", result.count<event::Started>(), 1);
  play.close_to("wait", result.wait(0), simulate_alone(scenario).wait(0), 0.1);
}

// One after another they wait 50 s on average, and all at once 80 s.
void late_inspections_do_not_let_every_pull_start(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "auto"})};
  scenario.inspections.late_chance = 1;
  scenario.inspections.late_delay = play.each("seconds late", {2, 8});
  for (int i = 0; i < 4; ++i) scenario.add(0.1 * i, 800);
  const Result result = play.run(scenario);
  play.at_most("stalls", result.count<event::Stalled>(), 0);
  // If all are late the link cannot be measured, and the pulls share it as they would without
  // pulld.
  const bool measurable = scenario.inspections.late_chance < 1;
  play.at_most("mean wait", result.mean_wait(),
               measurable ? 65 : 1.01 * simulate_alone(scenario).mean_wait());
}

void a_pull_whose_first_inspections_failed_still_gets_its_size(Play& play) {
  Scenario scenario{.policy = play.each_mode({"1", "auto"}), .runtime = play.each_containerd()};
  scenario.inspections.blind = {{0, 1}};
  scenario.add(0, 800);
  scenario.add(3, 8);
  const Result result = play.run(scenario);
  play.at_least("reports of the size", result.count<event::Sized>("image0"), 1);
  play.at_most("the small one's wait", result.wait(1), 1);
}

}  // namespace

std::vector<Case> inspection_cases() {
  return {
      {"poor-inspections", poor_inspections_cost_a_healthy_pull_neither_its_time_nor_its_bytes},
      {"late-inspections", late_inspections_do_not_let_every_pull_start},
      {"late-size", a_pull_whose_first_inspections_failed_still_gets_its_size},
  };
}

}  // namespace pulld::simulation
