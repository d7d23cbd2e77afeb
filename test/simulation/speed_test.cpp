#include "simulation/checks/score.hpp"
#include "simulation/scenarios/races.hpp"
#include "support/catch.hpp"

using namespace pulld::simulation;

TEST_CASE("over random workloads auto beats the kubelet's best setting for each, in the tail too") {
  const std::string name = GENERATE("workload", "workload-2.1");
  const Score scored = score(family(name), 0, 1000);
  INFO(describe(scored) << "replay with: simulate " << name << " SEED");
  CHECK(scored.broken.empty());
  const Distribution& ratios = scored.figures.at(std::string{speed_figure});
  CHECK(ratios.at(0.5).value <= 0.90);
  CHECK(ratios.at(0.99).value <= 1.15);
  CHECK(ratios.at(1).value <= 1.35);
}

TEST_CASE("each fixed workload meets its target") {
  const Race race = GENERATE(from_range(races()));
  for (const RaceFigure& figure : run(race, Runtime::containerd_1)) {
    INFO(figure.name << "; replay with: simulate race " << race.name);
    CHECK(figure.ours <= figure.allowed);
  }
}
