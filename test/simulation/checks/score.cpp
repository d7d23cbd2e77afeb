#include "simulation/checks/score.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "simulation/checks/fairness.hpp"
#include "simulation/checks/parity.hpp"
#include "simulation/checks/referee.hpp"
#include "simulation/checks/sameness.hpp"
#include "simulation/scenarios/random.hpp"

namespace pulld::simulation {
namespace {

constexpr std::size_t seeds_shown = 6;

Scenario random_workload_on_containerd_2(std::uint64_t seed) {
  Scenario scenario = random_workload(seed);
  scenario.runtime = Runtime::containerd_2;
  return scenario;
}

Verdict judge_by_referee(const Scenario& scenario, const Hooks& hooks) {
  const Result ours = simulate(scenario, hooks);
  const auto starts = static_cast<double>(ours.times<scheduler::event::Started>().size());
  return {.figures = {
              {"attempts / call", starts / std::max(1.0, static_cast<double>(ours.calls.size()))}}};
}

Verdict beside_the_runtime_alone(const Scenario& scenario, const Result& ours) {
  const Result alone = simulate_alone(scenario);
  const Parity parity = compare_with_runtime_alone(scenario, alone, ours);
  const auto errors = [](const Result& result) {
    return static_cast<double>(std::ranges::count_if(result.calls, &Call::failed));
  };
  Verdict verdict{
      .figures = {{"bytes / allowed", parity.bytes}, {"requests / allowed", parity.requests}},
      .broken = parity.broken,
      .latest_pod = parity.worst_pod};
  if (parity.time > 0) verdict.figures["time / allowed"] = parity.time;
  if (errors(alone) > 0) verdict.figures["errors / alone"] = errors(ours) / errors(alone);
  return verdict;
}

Verdict judge_parity(const Scenario& scenario, const Hooks& hooks) {
  return beside_the_runtime_alone(scenario, simulate(scenario, hooks));
}

Verdict judge_speed(const Scenario& scenario, const Hooks& hooks) {
  const Result ours = simulate(scenario, hooks);
  Verdict verdict = beside_the_runtime_alone(scenario, ours);
  verdict.figures[std::string{speed_figure}] = ours.mean_wait() / best_kubelet_wait(scenario);
  return verdict;
}

Verdict judge_fairness(const Scenario& scenario, const Hooks& hooks) {
  const std::size_t index = scenario.ends_with_pod.value();
  const Pod& pod = scenario.pods[index];
  const double wait = simulate(scenario, hooks).wait(index);
  const double share = wait / fair_wait(scenario, pod);
  Verdict verdict{.figures = {{"wait / allowed", share}}};
  if (share > 1) {
    verdict.broken.insert(pod.priority == scheduler::Priority::critical
                              ? "a flood starved a critical pull"
                              : "a flood starved another namespace");
  }
  return verdict;
}

}  // namespace

const std::array<Family, 9>& families() {
  static const std::array<Family, 9> all{{
      {"workload", random_workload, judge_speed},
      {"workload-2.1", random_workload_on_containerd_2, judge_speed},
      {"trouble", random_trouble, judge_by_referee},
      {"trouble-crio", random_trouble_on_crio, judge_by_referee, 5},
      {"trouble-ahead", random_trouble_with_prefetches, judge_by_referee, 5},
      {"unruly", random_unruly, judge_parity},
      {"flood", random_flood, judge_fairness, 10},
      {"observing", random_observing, judge_sameness, 10},
      {"switching", random_switching, judge_by_referee, 10},
  }};
  return all;
}

const Family& family(std::string_view name) {
  const auto* found = std::ranges::find(families(), name, &Family::name);
  if (found == families().end()) {
    throw std::invalid_argument{fmt::format("there is no family '{}'", name)};
  }
  return *found;
}

Verdict judge(const Family& family, const Scenario& scenario, const Hooks& hooks) {
  try {
    return family.judge(scenario, hooks);
  } catch (const BrokenPromise& broken) {
    return {.broken = {broken.what()}};
  }
}

void Distribution::add(double value, std::uint64_t seed) {
  samples_.insert(std::ranges::upper_bound(samples_, value, {}, &Sample::value), {value, seed});
}

const Distribution::Sample& Distribution::at(double quantile) const {
  return samples_.at(std::lround(quantile * static_cast<double>(samples_.size() - 1)));
}

double Distribution::mean() const {
  double sum = 0;
  for (const Sample& sample : samples_) sum += sample.value;
  return sum / static_cast<double>(samples_.size());
}

Score score(const Family& family, std::uint64_t first_seed, std::uint64_t seeds,
            const Hooks& hooks) {
  Score total;
  for (auto seed = first_seed; seed < first_seed + seeds; ++seed) {
    const Verdict verdict = judge(family, family.make(seed), hooks);
    for (const auto& [name, value] : verdict.figures) total.figures[name].add(value, seed);
    for (const std::string& promise : verdict.broken) total.broken[promise].push_back(seed);
  }
  return total;
}

std::size_t broken_seeds(const Score& score) {
  std::set<std::uint64_t> all;
  for (const auto& [promise, seeds] : score.broken) all.insert(seeds.begin(), seeds.end());
  return all.size();
}

std::string describe(const Score& score) {
  std::string text;
  for (const auto& [name, figure] : score.figures) {
    text += fmt::format("  {:20} mean {:.3f}  median {:.3f}  p90 {:.2f}  p99 {:.2f}  worst", name,
                        figure.mean(), figure.at(0.5).value, figure.at(0.9).value,
                        figure.at(0.99).value);
    const auto& samples = figure.samples();
    for (std::size_t i = 1; i <= std::min(seeds_shown, samples.size()); ++i) {
      const auto& [value, seed] = samples[samples.size() - i];
      text += fmt::format(" {:.2f}@{}", value, seed);
    }
    text += "\n";
  }
  for (const auto& [promise, seeds] : score.broken) {
    text += fmt::format("  BROKEN on {} seeds: {}:", seeds.size(), promise);
    for (std::size_t i = 0; i < std::min(seeds_shown, seeds.size()); ++i) {
      text += fmt::format(" {}", seeds[i]);
    }
    text += "\n";
  }
  return text;
}

}  // namespace pulld::simulation
