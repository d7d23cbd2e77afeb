// Scores the scheduler over random scenarios, or replays one run event by event.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "simulation/cases/cases.hpp"
#include "simulation/checks/referee.hpp"
#include "simulation/checks/scorecard.hpp"
#include "simulation/model/words.hpp"
#include "simulation/scenarios/races.hpp"
#include "simulation/scenarios/random.hpp"

namespace {

using namespace pulld;
using namespace pulld::simulation;

using Words = std::span<const std::string>;

constexpr std::array containerds{Runtime::containerd_1, Runtime::containerd_2};
constexpr std::size_t most_pods_shown = 30;
constexpr std::size_t most_failures_shown = 4;

constexpr std::string_view usage =
    R"(usage: simulate score FAMILY|all COUNT [FIRST]  figures and broken promises over COUNT seeds
       simulate FAMILY SEED [-v]                replay one seed, beside the runtime alone
       simulate cases [NAME...]                 play the named cases, and show what fails
       simulate case NAME [VARIANT] [-v]        replay one variant of a case
       simulate races                           the fixed workloads, against their targets
       simulate race NAME [1|2] [-v]            replay one of them on containerd 1 or 2
       simulate list                            the names of cases, races and rules
       simulate ablate COUNT [RULE...]          score the scheduler without each rule in turn
       simulate compare COUNT                   the table of docs/performance.md
FAMILY is workload, workload-2.1, trouble, trouble-crio, trouble-ahead, unruly, flood, observing
or switching.
-v also shows every inspection.
)";

// A workload on which a promise breaks has no figures, so it is named instead.
bool compare(std::uint64_t workloads, Runtime runtime) {
  constexpr std::array names{"kubelet serial",    "kubelet 2",    "kubelet 5",
                             "kubelet unlimited", "pulld serial", "pulld auto"};
  std::array<Distribution, names.size()> rows;
  Score left_out;
  for (std::uint64_t seed = 0; seed < workloads; ++seed) {
    Scenario scenario = random_workload(seed);
    scenario.runtime = runtime;
    std::vector<double> means;
    means.reserve(rows.size());
    for (const auto slots : kubelet_slots) {
      means.push_back(simulate_alone(scenario, slots).mean_wait());
    }
    const double best = std::ranges::min(means);
    try {
      for (const auto& policy : {fixed_policy(1), adaptive_policy()}) {
        scenario.policy = policy;
        means.push_back(simulate(scenario).mean_wait());
      }
    } catch (const BrokenPromise& broken) {
      left_out.broken[broken.what()].push_back(seed);
      continue;
    }
    for (std::size_t i = 0; i < means.size(); ++i) rows.at(i).add(means[i] / best, seed);
  }
  fmt::print("\n| containerd {} | p10 | median | p90 | p99 | worst |\n|---|---|---|---|---|---|\n",
             runtime == Runtime::containerd_1 ? "1.x" : "2.1+");
  for (std::size_t i = 0; i < rows.size() && !rows.at(i).samples().empty(); ++i) {
    const Distribution& row = rows.at(i);
    fmt::print("| {} | {:.2f} | {:.2f} | {:.2f} | {:.2f} | {:.2f} (seed {}) |\n", names.at(i),
               row.at(0.1).value, row.at(0.5).value, row.at(0.9).value, row.at(0.99).value,
               row.at(1).value, row.at(1).seed);
  }
  fmt::print("{}", describe(left_out));
  return left_out.broken.empty();
}

bool print_scores(const std::string& name, std::uint64_t seeds, std::uint64_t first) {
  bool kept = true;
  for (const Family& each : families()) {
    if (name != "all" && &each != &family(name)) continue;
    const Score scored = score(each, first, name == "all" ? each.share_of(seeds) : seeds);
    fmt::print("{}\n{}", each.name, describe(scored));
    kept &= scored.broken.empty();
  }
  return kept;
}

bool print_race(const Race& race, Runtime runtime, const Hooks& hooks = {}) try {
  bool met = true;
  for (const auto& [name, ours, kubelet, allowed] : run(race, runtime, hooks)) {
    if (allowed == 0 && ours == 0) continue;
    fmt::print("  {} {:.2f}/{:.2f}/{:.2f}{}", name, ours, kubelet, allowed,
               ours > allowed ? " MISS" : "");
    met &= ours <= allowed;
  }
  fmt::print("\n");
  return met;
} catch (const BrokenPromise& broken) {
  fmt::print("  BROKEN: {}\n", broken.what());
  return false;
}

bool print_races() {
  bool met = true;
  for (const Runtime runtime : containerds) {
    fmt::print("{}: pulld / kubelet / allowed\n", word(runtime));
    for (const Race& race : races()) {
      fmt::print("  {:26}", race.name);
      met &= print_race(race, runtime);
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

void print_side_by_side(const Scenario& scenario, const Result& ours) {
  const Result alone = simulate_alone(scenario);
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

Hooks replaying(bool verbose) {
  return {
      .narrate = [](double at, const std::string& line) { fmt::print("{:8.2f} {}\n", at, line); },
      .narrate_inspections = verbose,
      .before = [](const Scenario& scenario) { fmt::print("{}\n", describe(scenario)); },
      .after = print_side_by_side};
}

bool replay_seed(const Family& chosen, std::uint64_t seed, const Hooks& hooks) {
  const Verdict verdict = judge(chosen, chosen.make(seed), hooks);
  for (const auto& [name, value] : verdict.figures) fmt::print("{}: {:.2f}\n", name, value);
  if (verdict.figures.contains("time / allowed")) {
    fmt::print("the latest is pod{}\n", verdict.latest_pod);
  }
  for (const std::string& promise : verdict.broken) fmt::print("BROKEN: {}\n", promise);
  return verdict.broken.empty();
}

bool replay_case(const Case& chosen, std::size_t variant, const Hooks& hooks) {
  const Play played = play(chosen, variant, hooks);
  fmt::print("variant {} of {} ({})\n", variant % played.variants(), played.variants(),
             played.choices());
  for (const auto& [met, text] : played.findings())
    fmt::print("{:4} {}\n", met ? "ok" : "FAIL", text);
  return played.passed();
}

template <class Items>
auto find_named(const Items& items, std::string_view kind, std::string_view name) {
  for (const auto& item : items) {
    if (item.name == name) return item;
  }
  throw std::invalid_argument{fmt::format("there is no {} '{}'", kind, name)};
}

// No names stand for all.
template <class Item>
std::vector<Item> choose(const std::vector<Item>& items, std::string_view kind, Words names) {
  std::vector<Item> chosen;
  for (const std::string& name : names) chosen.push_back(find_named(items, kind, name));
  return names.empty() ? items : chosen;
}

bool print_cases(const std::vector<Case>& cases) {
  std::size_t failed = 0;
  for (const Case& each : cases) {
    const std::clock_t began = std::clock();
    const std::vector<std::string> lines = failures(each);
    const double cpu = static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC;
    if (cpu > 1) fmt::print("{} took {:.1f} s of CPU\n", each.name, cpu);
    for (std::size_t i = 0; i < std::min(most_failures_shown, lines.size()); ++i) {
      fmt::print("{}\n", lines[i]);
    }
    if (lines.size() > most_failures_shown) fmt::print("  {} variants in all\n", lines.size());
    failed += lines.empty() ? 0 : 1;
  }
  fmt::print("{} passed, {} failed\n", cases.size() - failed, failed);
  return failed == 0;
}

void print_ablations(std::uint64_t seeds, const std::vector<Ablation>& chosen) {
  const Scorecard base = scorecard(seeds);
  fmt::print("{}{}", scorecard_heading(), scorecard_row("nothing", base, base));
  for (const auto& [name, hooks] : chosen) {
    static_cast<void>(std::fflush(stdout));
    fmt::print("{}", scorecard_row(name, scorecard(seeds, hooks), base));
  }
}

void print_names() {
  for (const Case& each : all_cases()) fmt::print("case {}\n", each.name);
  for (const Race& race : races()) fmt::print("race {}\n", race.name);
  for (const Ablation& rule : ablations()) fmt::print("rule {}\n", rule.name);
}

// Returns whether all was well, or nothing if there is no such command.
std::optional<bool> run_command(std::string_view command, Words words, const Hooks& replay) {
  const auto number = [&](std::size_t i) { return i < words.size() ? std::stoull(words[i]) : 0; };
  const auto takes = [&](std::string_view name, std::size_t fewest, std::size_t most) {
    return command == name && fewest <= words.size() && words.size() <= most;
  };
  if (takes("score", 2, 3)) return print_scores(words[0], number(1), number(2));
  if (command == "cases") return print_cases(choose(all_cases(), "case", words));
  if (takes("case", 1, 2)) return replay_case(find_case(words[0]), number(1), replay);
  if (takes("races", 0, 0)) return print_races();
  if (takes("race", 1, 2)) {
    const Runtime runtime = number(1) == 2 ? Runtime::containerd_2 : Runtime::containerd_1;
    return print_race(find_named(races(), "race", words[0]), runtime, replay);
  }
  if (takes("list", 0, 0)) {
    print_names();
  } else if (takes("ablate", 1, words.size())) {
    print_ablations(number(0), choose(ablations(), "rule", words.subspan(1)));
  } else if (takes("compare", 1, 1)) {
    fmt::print("Mean wait, as a ratio to the best kubelet setting for each workload.\n");
    bool kept = true;
    for (const Runtime runtime : containerds) kept &= compare(number(0), runtime);
    return kept;
  } else if (words.size() == 1) {
    return replay_seed(family(command), number(0), replay);
  } else {
    return std::nullopt;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> words{argv + 1, argv + argc};
  const Hooks replay = replaying(std::erase(words, "-v") > 0);
  if (!words.empty()) {
    if (const auto well = run_command(words[0], Words{words}.subspan(1), replay))
      return *well ? 0 : 1;
  }
  fmt::print(stderr, "{}", usage);
  return 2;
} catch (const BrokenPromise& broken) {
  fmt::print("BROKEN: {}\n", broken.what());
  return 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "simulate: {}\n", error.what());
  return 1;
}
