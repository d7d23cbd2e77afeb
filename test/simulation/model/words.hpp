#pragma once

#include <string>
#include <string_view>

#include "pulld/scheduler/events.hpp"
#include "simulation/model/result.hpp"
#include "simulation/model/scenario.hpp"

// The names that the simulation gives to things, and its descriptions of them.
namespace pulld::simulation {

std::string host_of(const Image& image);
// Calls may share a pull only if these are equal. Any that are not empty contain "secret".
std::string credentials_of(const Scenario& scenario, const Call& call);

std::string_view word(scheduler::Outcome outcome);
std::string_view word(scheduler::PullResult result);
std::string_view word(scheduler::Priority priority);
std::string_view word(Fault fault);
std::string_view word(Stage stage);
std::string_view word(Range range);
std::string_view word(Runtime runtime);

std::string describe(const scheduler::Event& event);
std::string describe(const Scenario& scenario);

}  // namespace pulld::simulation
