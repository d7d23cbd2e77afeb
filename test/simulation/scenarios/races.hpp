#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "simulation/model/world.hpp"

namespace pulld::simulation {

// A small node on a 40 MB/s link. Its unpacking rate is fitted to measured runs of the races.
Scenario small_node(scheduler::Policy policy, Runtime runtime);
// Puts the same small layer, which the node has, under each image.
void add_common_base(Scenario& scenario);

// A fixed workload, and how pulld has to do on it as a ratio to one setting of the kubelet's.
struct Race {
  std::string_view name;
  void (*fill)(Scenario& scenario);
  bool serial = false;  // pulld's mode, or else auto.
  std::optional<int> kubelet_slots;
  double mean = 0;               // The mean wait.
  std::optional<double> last;    // The time until the last image.
  std::optional<double> system;  // The longest wait in kube-system.
  double patience = 45;          // A pod without its image by then counts as having waited so long.

  [[nodiscard]] Scenario scenario(Runtime runtime) const;
};

const std::vector<Race>& races();

// On containerd 1, without pulld.
double kubelet_mean_wait(const Race& race, std::optional<int> slots);

struct RaceFigure {
  std::string_view name;
  double ours = 0;
  double kubelet = 0;
  double allowed = 0;

  [[nodiscard]] bool missed() const { return ours > allowed; }
};

std::vector<RaceFigure> run(const Race& race, Runtime runtime, const Hooks& hooks = {});

}  // namespace pulld::simulation
