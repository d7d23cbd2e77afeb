#pragma once

#include <map>
#include <string>
#include <vector>

#include "pulld/scheduler/scheduler.hpp"
#include "simulation/model/agenda.hpp"
#include "simulation/model/world.hpp"

namespace pulld::simulation {

// Tells Hooks::narrate what goes in and out of the scheduler. Without that hook it does nothing.
class Trace {
 public:
  Trace(const Hooks& hooks, const Agenda& agenda, const std::vector<Call>& calls)
      : hooks_{hooks}, agenda_{agenda}, calls_{calls} {}

  void input(const scheduler::RuntimeState& runtime) const;
  void input(scheduler::PullId pull, const scheduler::AttemptResult& result) const;
  void input(const std::vector<scheduler::Progress>& inspection) const;
  void effect(const scheduler::Effect& effect) const;
  // Tells of each pull whose state, or reason to wait, has changed.
  void status(const scheduler::Scheduler& scheduler, Instant now);

 private:
  void say(scheduler::PullId pull, const std::string& text) const;

  const Hooks& hooks_;
  const Agenda& agenda_;
  const std::vector<Call>& calls_;
  std::map<scheduler::PullId, std::string> told_;
};

}  // namespace pulld::simulation
