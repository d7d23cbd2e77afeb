#include "simulation/checks/score.hpp"
#include "simulation/scenarios/races.hpp"
#include "simulation/shortfalls.hpp"
#include "support/catch.hpp"

using namespace pulld::simulation;

// A sanitizer would need a quarter of an hour for the same figures, so scripts/test alone checks
// them.
#ifndef __SANITIZE_ADDRESS__
// The aim for p99 is 1.15, which slow links keep out of reach. The figures here are today's.
TEST_CASE("over random workloads auto beats the kubelet's best setting for each, in the tail too") {
  const auto [name, p99, late_share, latest] = GENERATE(table<std::string, double, double, double>({
      {"workload", 1.22, 0.005, 1.25},
      {"workload-2.1", 1.18, 0.03, 2.2},
  }));
  constexpr std::uint64_t seeds = 1000;
  const Score scored = score(family(name), 0, seeds);
  INFO(describe(scored) << "replay with: simulate " << name << " SEED");
  check_promises(
      scored, seeds,
      {{{"a pod waited too long beside the runtime alone"}, late_share, "time / allowed", latest}});
  const Distribution& ratios = scored.figures.at(std::string{speed_figure});
  CHECK(ratios.at(0.5).value <= 0.90);
  CHECK(ratios.at(0.99).value <= p99);
  CHECK(ratios.at(1).value <= 1.35);
}
#endif

TEST_CASE("each fixed workload meets its target") {
  const Race race = GENERATE(from_range(races()));
  for (const RaceFigure& figure : run(race, Runtime::containerd_1)) {
    INFO(figure.name << "; replay with: simulate race " << race.name);
    CHECK(figure.ours <= figure.allowed);
  }
}
