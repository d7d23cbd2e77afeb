#include "simulation/model/world.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "simulation/checks/referee.hpp"
#include "simulation/model/engine.hpp"
#include "simulation/model/kubelet.hpp"
#include "simulation/model/node.hpp"
#include "simulation/model/words.hpp"

namespace pulld::simulation {
namespace {

constexpr double end_of_time = 6 * 3600;
// Lower keys are the scheduler's pulls.
constexpr Node::Key first_direct_key = Node::Key{1} << 40U;

// Joins the kubelet to the runtime, with or without pulld between them, and runs the clock.
class World {
 public:
  World(const Scenario& scenario, std::optional<int> slots, const Hooks& hooks)
      : scenario_{scenario},
        hooks_{hooks},
        node_{scenario},
        kubelet_{scenario,
                 slots,
                 agenda_,
                 {.pull = [this](std::size_t call) { pull(call); },
                  .hang_up = [this](std::size_t call) { hang_up(call); }}} {}

  void install_pulld() { engine_.emplace(scenario_, hooks_, agenda_, node_, kubelet_); }
  Result run();

 private:
  [[nodiscard]] bool goes_through_pulld(std::size_t call) const;
  [[nodiscard]] bool collects_late() const;
  void pull(std::size_t call);
  void hang_up(std::size_t call);
  void end(const Node::Ending& ending);

  const Scenario& scenario_;
  const Hooks& hooks_;
  Agenda agenda_;
  Node node_;
  Kubelet kubelet_;
  std::optional<Engine> engine_;
};

bool World::goes_through_pulld(std::size_t call) const {
  return engine_ && !scenario_.pods[kubelet_.calls()[call].pod].bypasses_pulld;
}

// containerd deletes a call's own lease only after the call has ended, so a pull that waited for
// one of its layers resumes that. Only the exact comparison with an observing pulld needs this
// detail.
bool World::collects_late() const {
  return scenario_.policy.observe_only &&
         (scenario_.runtime == Runtime::containerd_1 || scenario_.runtime == Runtime::containerd_2);
}

void World::pull(std::size_t call) {
  if (goes_through_pulld(call)) return engine_->submit(call);
  node_.start(first_direct_key + call,
              {.image = kubelet_.calls()[call].image, .leased = collects_late()});
}

void World::hang_up(std::size_t call) {
  if (goes_through_pulld(call)) return engine_->withdraw(call);
  node_.stop(first_direct_key + call);
  node_.release(first_direct_key + call, false);
}

void World::end(const Node::Ending& ending) {
  if (ending.key < first_direct_key) return engine_->complete(ending);
  node_.release(ending.key, false);
  const std::size_t call = ending.key - first_direct_key;
  if (hooks_.narrate) {
    const Call& asked = kubelet_.calls()[call];
    hooks_.narrate(agenda_.now(), fmt::format("{} of pod{}, straight from the runtime: {}",
                                              scenario_.images[asked.image].name, asked.pod,
                                              word(ending.outcome)));
  }
  const bool succeeded = ending.outcome == scheduler::Outcome::success;
  kubelet_.answer(call, succeeded ? scheduler::PullResult::success : scheduler::PullResult::error,
                  ending.outcome);
}

Result World::run() {
  constexpr int most_steps_at_one_time = 1'000'000;
  std::vector<Node::Ending> endings;
  for (int steps = 0;; ++steps) {
    if (steps > most_steps_at_one_time) throw BrokenPromise{"the scheduler spins"};
    endings.clear();
    const double node_due = node_.settle(endings);
    if (engine_) engine_->note_endings(endings);
    for (const auto& ending : endings) end(ending);
    if (!endings.empty()) continue;

    const double wakeup = engine_ ? engine_->next_wakeup() : never;
    const double next = std::max(agenda_.now(), std::min({node_due, wakeup, agenda_.next()}));
    if (std::isinf(next)) break;
    if (next > end_of_time) {
      if (engine_) throw BrokenPromise{"the scheduler never came to rest"};
      break;
    }
    if (next > agenda_.now()) steps = 0;
    agenda_.advance_to(next);
    node_.advance_to(next);
    if (agenda_.next() <= next) {
      agenda_.run_next();
    } else if (wakeup <= next) {
      engine_->wake();
    }
  }
  Result result{.waits = kubelet_.waits(), .calls = kubelet_.calls(), .traffic = node_.traffic()};
  if (engine_) engine_->finish(result);
  return result;
}

}  // namespace

Result simulate(const Scenario& scenario, const Hooks& hooks) {
  if (hooks.before) hooks.before(scenario);
  World world{scenario, std::nullopt, hooks};
  world.install_pulld();
  Result result = world.run();
  if (hooks.after) hooks.after(scenario, result);
  return result;
}

Result simulate_alone(const Scenario& scenario, std::optional<int> slots, const Hooks& hooks) {
  return World{scenario, slots, hooks}.run();
}

double best_kubelet_wait(const Scenario& scenario) {
  double best = never;
  for (const auto slots : kubelet_slots) {
    best = std::min(best, simulate_alone(scenario, slots).mean_wait());
  }
  return best;
}

}  // namespace pulld::simulation
