// Scores the scheduler over random scenarios, or replays one run event by event.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "simulation/checks/parity.hpp"
#include "simulation/checks/referee.hpp"
#include "simulation/checks/score.hpp"
#include "simulation/model/words.hpp"
#include "simulation/scenarios/named.hpp"
#include "simulation/scenarios/races.hpp"
#include "simulation/scenarios/random.hpp"

namespace {

using namespace pulld;
using namespace pulld::simulation;

constexpr std::array containerds{Runtime::containerd_1, Runtime::containerd_2};
constexpr std::size_t most_pods_shown = 30;

constexpr std::string_view usage =
    R"(usage: simulate score FAMILY|all COUNT [FIRST]  figures and broken promises over COUNT seeds
       simulate FAMILY SEED                     replay one seed, beside the runtime alone
       simulate races                           the fixed workloads, against their targets
       simulate list                            the names of those, and of the tests' scenarios
       simulate run NAME [1|2]                  replay one of them on containerd 1 or 2
       simulate compare COUNT                   the table of docs/performance.md
FAMILY is workload, workload-2.1, trouble, unruly or flood.
)";

void compare(std::uint64_t workloads, Runtime runtime) {
  constexpr std::array names{"kubelet serial",    "kubelet 2",    "kubelet 5",
                             "kubelet unlimited", "pulld serial", "pulld auto"};
  std::array<Distribution, names.size()> rows;
  for (std::uint64_t seed = 0; seed < workloads; ++seed) {
    Scenario scenario = random_workload(seed);
    scenario.runtime = runtime;
    std::vector<double> means;
    means.reserve(rows.size());
    for (const auto slots : kubelet_slots) {
      means.push_back(simulate_alone(scenario, slots).mean_wait());
    }
    const double best = std::ranges::min(means);
    for (const auto& policy : {fixed_policy(1), adaptive_policy()}) {
      scenario.policy = policy;
      means.push_back(simulate(scenario).mean_wait());
    }
    for (std::size_t i = 0; i < means.size(); ++i) rows.at(i).add(means[i] / best, seed);
  }
  fmt::print("\n| containerd {} | p10 | median | p90 | p99 | worst |\n|---|---|---|---|---|---|\n",
             runtime == Runtime::containerd_1 ? "1.x" : "2.1+");
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Distribution& row = rows.at(i);
    fmt::print("| {} | {:.2f} | {:.2f} | {:.2f} | {:.2f} | {:.2f} (seed {}) |\n", names.at(i),
               row.at(0.1).value, row.at(0.5).value, row.at(0.9).value, row.at(0.99).value,
               row.at(1).value, row.at(1).seed);
  }
}

bool print_scores(const std::string& name, std::uint64_t seeds, std::uint64_t first) {
  bool kept = true;
  for (const Family& each : families()) {
    if (name != "all" && &each != &family(name)) continue;
    const Score scored = score(each, first, seeds);
    fmt::print("{}\n{}", each.name, describe(scored));
    kept &= scored.broken.empty();
  }
  return kept;
}

bool print_race(const Race& race, Runtime runtime) try {
  bool met = true;
  for (const auto& [name, ours, kubelet, allowed] : run(race, runtime)) {
    if (allowed == 0 && ours == 0) continue;
    fmt::print("  {} {:.2f}/{:.2f}/{:.2f}{}", name, ours, kubelet, allowed,
               ours > allowed ? " MISS" : "");
    met &= ours <= allowed;
  }
  return met;
} catch (const BrokenPromise& broken) {
  fmt::print("  BROKEN: {}", broken.what());
  return false;
}

bool print_races() {
  bool met = true;
  for (const Runtime runtime : containerds) {
    fmt::print("{}: pulld / kubelet / allowed\n", word(runtime));
    for (const Race& race : races()) {
      fmt::print("  {:26}", race.name);
      met &= print_race(race, runtime);
      fmt::print("\n");
    }
  }
  return met;
}

std::string calls_of(const Result& result, std::size_t pod) {
  std::string text;
  for (const Call& call : result.calls) {
    if (call.pod != pod) continue;
    const std::string_view end = call.outcome  ? word(*call.outcome)
                                 : call.result ? word(*call.result)
                                               : "left";
    text += fmt::format(" [image{} {:.2f}-{:.2f} {}]", call.image, call.asked, call.ended, end);
  }
  return text;
}

void print_side_by_side(const Scenario& scenario, const Result& alone, const Result& ours) {
  for (std::size_t pod = 0; pod < std::min(most_pods_shown, scenario.pods.size()); ++pod) {
    fmt::print("pod{:<3}alone:{}\n      pulld:{}\n", pod, calls_of(alone, pod),
               calls_of(ours, pod));
  }
  for (std::size_t i = 0; i < std::min(most_pods_shown, scenario.images.size()); ++i) {
    fmt::print("image{}: alone {:.1f} MB in {} requests, pulld {:.1f} MB in {}\n", i,
               alone.traffic[i].bytes / 1e6, alone.traffic[i].requests, ours.traffic[i].bytes / 1e6,
               ours.traffic[i].requests);
  }
  fmt::print("mean wait: pulld {:.2f} s; kubelet", ours.mean_wait());
  for (const auto slots : kubelet_slots) {
    fmt::print(" {:.2f} s ({})", simulate_alone(scenario, slots).mean_wait(),
               slots ? std::to_string(*slots) : "no limit");
  }
  fmt::print("\n");
}

void replay(const Scenario& scenario) {
  fmt::print("{}\n", describe(scenario));
  const auto narrate = [](double at, const std::string& line) {
    fmt::print("{:8.2f} {}\n", at, line);
  };
  const Result ours = simulate(scenario, {.narrate = narrate});
  fmt::print("\n");
  print_side_by_side(scenario, simulate_alone(scenario), ours);
}

bool replay_seed(const Family& chosen, std::uint64_t seed) {
  const Scenario scenario = chosen.make(seed);
  replay(scenario);
  const Verdict verdict = judge(chosen, scenario);
  for (const auto& [name, value] : verdict.figures) fmt::print("{}: {:.2f}\n", name, value);
  if (verdict.figures.contains("time / allowed")) {
    const Result alone = simulate_alone(scenario);
    fmt::print("the latest is pod{}\n",
               compare_with_runtime_alone(scenario, alone, simulate(scenario)).worst_pod);
  }
  for (const std::string& promise : verdict.broken) fmt::print("BROKEN: {}\n", promise);
  return verdict.broken.empty();
}

int run_command(const std::vector<std::string>& words) {
  const std::string command = words.empty() ? "" : words[0];
  const auto number = [&](std::size_t i) { return i < words.size() ? std::stoull(words[i]) : 0; };
  if (command == "score" && (words.size() == 3 || words.size() == 4)) {
    return print_scores(words[1], number(2), number(3)) ? 0 : 1;
  }
  if (command == "races" && words.size() == 1) return print_races() ? 0 : 1;
  if (command == "list" && words.size() == 1) {
    for (const std::string_view name : scenario_names()) fmt::print("{}\n", name);
    return 0;
  }
  if (command == "run" && (words.size() == 2 || words.size() == 3)) {
    replay(named(words[1], number(2) == 2 ? Runtime::containerd_2 : Runtime::containerd_1));
    return 0;
  }
  if (command == "compare" && words.size() == 2) {
    fmt::print("Mean wait, as a ratio to the best kubelet setting for each workload.\n");
    for (const Runtime runtime : containerds) compare(std::max(1ULL, number(1)), runtime);
    return 0;
  }
  if (words.size() == 2) return replay_seed(family(command), number(1)) ? 0 : 1;
  fmt::print(stderr, "{}", usage);
  return 2;
}

}  // namespace

int main(int argc, char** argv) try {
  return run_command({argv + 1, argv + argc});
} catch (const BrokenPromise& broken) {
  fmt::print("BROKEN: {}\n", broken.what());
  return 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "simulate: {}\n", error.what());
  return 1;
}
