#include "simulation/checks/scorecard.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "simulation/cases/cases.hpp"
#include "simulation/checks/referee.hpp"
#include "simulation/scenarios/races.hpp"

namespace pulld::simulation {
namespace {

std::size_t targets_missed(const Race& race, const Hooks& hooks) try {
  return std::ranges::count_if(run(race, Runtime::containerd_1, hooks), &RaceFigure::missed);
} catch (const BrokenPromise&) {
  return 1;
}

std::string speed_of(const Score& score) {
  const auto found = score.figures.find(std::string{speed_figure});
  if (found == score.figures.end()) return "none";
  const Distribution& ratios = found->second;
  return fmt::format("{:.3f} {:.3f} {:.2f} {:.2f}", ratios.mean(), ratios.at(0.5).value,
                     ratios.at(0.99).value, ratios.at(1).value);
}

}  // namespace

Scorecard scorecard(std::uint64_t seeds, const Hooks& hooks) {
  Scorecard card;
  for (const Family& each : families()) {
    card.families[each.name] = score(each, 0, each.share_of(seeds), hooks);
  }
  for (const Case& each : all_cases()) {
    card.failed[std::string{each.name}] = failures(each, hooks).size();
  }
  for (const Race& race : races()) {
    card.failed[fmt::format("race {}", race.name)] = targets_missed(race, hooks);
  }
  return card;
}

std::vector<Ablation> ablations() {
  using scheduler::Rules;
  std::vector<Ablation> all;
  for (const auto& [name, rule] : std::initializer_list<std::pair<std::string_view, bool Rules::*>>{
           {"account", &Rules::account},
           {"yield_unpausable", &Rules::yield_unpausable},
           {"deadlines", &Rules::deadlines},
           {"weigh_by_pods", &Rules::weigh_by_pods},
           {"check_presence", &Rules::check_presence},
           {"newest_after_stall", &Rules::newest_after_stall},
           {"reconnect", &Rules::reconnect},
           {"pause_for_link", &Rules::pause_for_link},
           {"limit_streams", &Rules::limit_streams},
           {"start_early", &Rules::start_early},
           {"spare_cores", &Rules::spare_cores},
           {"stagger_small", &Rules::stagger_small},
           {"infer_permits", &Rules::infer_permits},
           {"measure_by_stop", &Rules::measure_by_stop},
           {"trial", &Rules::trial},
           {"rank_by_pod", &Rules::rank_by_pod},
       }) {
    all.push_back({.name = name});
    all.back().hooks.tuning.rules.*rule = false;
  }
  return all;
}

std::string scorecard_heading() {
  std::string names;
  for (const Family& each : families()) names += fmt::format(" {}", each.name);
  return fmt::format(
      "| without | 1.x: mean median p99 worst | 2.1+: the same | broken seeds:{} | cases failed "
      "| worse in |\n|---|---|---|---|---|---|\n",
      names);
}

std::string scorecard_row(std::string_view name, const Scorecard& card, const Scorecard& base) {
  std::string broken;
  for (const Family& each : families()) {
    broken += fmt::format(" {}", broken_seeds(card.families.at(each.name)));
  }
  std::size_t failed = 0;
  std::string worse;
  for (const auto& [which, count] : card.failed) {
    failed += count > 0 ? 1 : 0;
    if (count > base.failed.at(which)) worse += (worse.empty() ? "" : ", ") + which;
  }
  return fmt::format("| {} | {} | {} |{} | {} | {} |\n", name,
                     speed_of(card.families.at("workload")),
                     speed_of(card.families.at("workload-2.1")), broken, failed, worse);
}

}  // namespace pulld::simulation
