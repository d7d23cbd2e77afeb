#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "pulld/scheduler/effects.hpp"
#include "pulld/scheduler/tuning.hpp"
#include "simulation/model/result.hpp"
#include "simulation/model/scenario.hpp"

namespace pulld::simulation {

struct Hooks {
  // Gets a line for each call, attempt and event, with its time.
  std::function<void(double, const std::string&)> narrate;
  bool narrate_inspections = false;
  // Get each scenario before it runs through pulld, and with its result afterwards.
  std::function<void(const Scenario&)> before;
  std::function<void(const Scenario&, const Result&)> after;
  scheduler::Tuning tuning;
  // Ways to break the scheduler, to show that the checks can fail.
  std::function<void(scheduler::Policy&)> policy;
  std::function<void(scheduler::Request&)> request;
  std::function<void(scheduler::Effects&)> effects;
};

// Sends the pods through the real scheduler, in simulated time, until nothing is left to happen.
// Throws BrokenPromise.
Result simulate(const Scenario& scenario, const Hooks& hooks = {});

inline constexpr std::array<std::optional<int>, 4> kubelet_slots{1, 2, 5, std::nullopt};

// Sends the same pods straight to the runtime, with the kubelet's own limit if there is one.
Result simulate_alone(const Scenario& scenario, std::optional<int> slots = std::nullopt,
                      const Hooks& hooks = {});

// The lowest mean wait under any of kubelet_slots.
double best_kubelet_wait(const Scenario& scenario);

}  // namespace pulld::simulation
