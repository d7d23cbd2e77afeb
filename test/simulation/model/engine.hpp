#pragma once

#include <set>
#include <vector>

#include "pulld/scheduler/scheduler.hpp"
#include "simulation/checks/referee.hpp"
#include "simulation/model/agenda.hpp"
#include "simulation/model/dice.hpp"
#include "simulation/model/kubelet.hpp"
#include "simulation/model/node.hpp"
#include "simulation/model/trace.hpp"
#include "simulation/model/world.hpp"

namespace pulld::simulation {

// Plays the part of pulld's engine between the real scheduler and the model. Caller n is the
// kubelet's call n.
class Engine {
 public:
  Engine(const Scenario& scenario, const Hooks& hooks, Agenda& agenda, Node& node,
         Kubelet& kubelet);

  void submit(std::size_t call);
  void withdraw(std::size_t call);
  // These attempts have ended at the same moment. Each is then passed to complete().
  void note_endings(const std::vector<Node::Ending>& endings);
  void complete(const Node::Ending& ending);

  [[nodiscard]] double next_wakeup() const;
  void wake();
  // Checks that nothing is left, and adds what the scheduler said to the result.
  void finish(Result& result);

 private:
  void plan_operator();
  void report_runtime();
  [[nodiscard]] double time_in_a_hang() const;
  std::optional<scheduler::Progress> look_at(scheduler::PullId pull);
  scheduler::DiskSpace look_at_disk();
  [[nodiscard]] bool has_leases() const;
  void apply(scheduler::Effects effects);
  void carry_out(const scheduler::StartAttempt& start);
  void carry_out(const scheduler::StopAttempt& stop);
  void carry_out(const scheduler::Inspect& round);
  void carry_out(const scheduler::CheckPresence& check);
  void carry_out(const scheduler::Answer& answer);
  void carry_out(const scheduler::Release& release);
  void carry_out(const scheduler::Event& event);
  [[nodiscard]] Instant now() const;
  [[nodiscard]] const Call& call_of(scheduler::CallerId caller) const;

  const Scenario& scenario_;
  const Hooks& hooks_;
  Agenda& agenda_;
  Node& node_;
  Kubelet& kubelet_;
  scheduler::Scheduler scheduler_;
  Referee referee_;
  Dice dice_;
  Trace trace_;
  std::set<Node::Key> unreported_;  // Attempts that have ended, unless they were stopped since.
  double collected_at_ = never;     // By the kubelet's image GC.
  double most_disk_used_ = 0;
  std::vector<Result::TimedEvent> events_;
  std::vector<scheduler::PullStatus> statuses_;
};

}  // namespace pulld::simulation
