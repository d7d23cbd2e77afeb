#include "simulation/model/world.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "pulld/base/overloaded.hpp"
#include "pulld/scheduler/scheduler.hpp"
#include "simulation/model/node.hpp"
#include "simulation/model/referee.hpp"

namespace pulld::simulation {
namespace {

using namespace scheduler;

constexpr double call_time = 0.003;
constexpr double end_of_time = 6 * 3600;
constexpr Instant epoch = Instant{} + std::chrono::hours{1};

Policy tampered(Policy policy, const Hooks& hooks) {
  if (hooks.policy) hooks.policy(policy);
  return policy;
}

// Plays the engine's part between the scheduler and the node.
class World {
 public:
  World(const Scenario& scenario, const Hooks& hooks)
      : scenario_{scenario},
        hooks_{hooks},
        scheduler_{tampered(scenario.policy, hooks), scenario.cores, scenario.pods.size()},
        node_{scenario},
        referee_{scenario} {}

  Result run();

 private:
  void plan();
  void submit(CallerId caller);
  void set_runtime(bool reachable);
  void end(PullId pull, Outcome outcome);
  void inspect(const std::vector<PullId>& pulls);
  void apply(Effects effects);
  void carry_out(const Effect& effect);
  [[nodiscard]] Instant now() const { return epoch + from_seconds(now_); }
  [[nodiscard]] const Pod& pod(CallerId id) const { return scenario_.pods[std::size_t(id)]; }

  const Scenario& scenario_;
  const Hooks& hooks_;
  Scheduler scheduler_;
  Node node_;
  Referee referee_;
  double now_ = 0;
  std::multimap<double, std::function<void()>> agenda_;
  Result result_;
};

void World::plan() {
  result_.waits.resize(scenario_.pods.size());
  set_runtime(true);
  for (std::size_t i = 0; i < scenario_.pods.size(); ++i) {
    const CallerId caller{i};
    agenda_.emplace(pod(caller).at, [this, caller] { submit(caller); });
    if (const auto leaves_at = pod(caller).leaves_at) {
      agenda_.emplace(*leaves_at, [this, caller] {
        referee_.withdrawn(caller);
        apply(scheduler_.withdraw(now(), caller));
      });
    }
  }
  for (const Outage& outage : scenario_.outages) {
    agenda_.emplace(outage.from, [this] {
      set_runtime(false);
      for (const PullId pull : node_.running()) {
        node_.stop(pull);
        end(pull, Outcome::runtime_away);
      }
    });
    agenda_.emplace(outage.to, [this] { set_runtime(true); });
  }
  if (const auto& reload = scenario_.reload) {
    agenda_.emplace(reload->at, [this, &policy = reload->policy] {
      referee_.reloaded(policy);
      apply(scheduler_.reconfigure(now(), tampered(policy, hooks_)));
    });
  }
}

void World::submit(CallerId caller) {
  const Image& image = scenario_.images[pod(caller).image];
  const std::string name = "pod" + std::to_string(static_cast<std::size_t>(caller));
  Request request{.merge_key = scenario_.merges ? image.name + "/" + pod(caller).credentials : name,
                  .image = image.name,
                  .registry = "registry" + std::to_string(image.registry),
                  .pod_namespace = pod(caller).pod_namespace,
                  .pod_name = name,
                  .priority = pod(caller).priority};
  if (hooks_.request) hooks_.request(request);
  referee_.submitted(caller);
  apply(scheduler_.submit(now(), caller, request));
}

void World::set_runtime(bool reachable) {
  // A scenario that does not merge stands for the kubelet, which sees no progress either.
  apply(scheduler_.set_runtime(
      now(), {.reachable = reachable,
              .traits = {.shows_progress =
                             scenario_.merges && scenario_.runtime != Runtime::without_progress,
                         .may_share_permits = scenario_.runtime == Runtime::containerd_2}}));
}

void World::end(PullId pull, Outcome outcome) {
  // An earlier ending of the same moment may have had this attempt stopped.
  if (!referee_.ended(pull, outcome)) return;
  apply(scheduler_.complete(now(), pull, {.outcome = outcome}));
}

void World::inspect(const std::vector<PullId>& pulls) {
  std::vector<Progress> round;
  for (const PullId pull : pulls) {
    round.push_back(node_.inspect(pull));
    referee_.observed(round.back());
  }
  const bool pressed = std::ranges::any_of(scenario_.io_pressure, [this](const Outage& period) {
    return period.from <= now_ && now_ < period.to;
  });
  apply(scheduler_.observe(now(), round, pressed ? 0.8 : 0));
}

void World::carry_out(const Effect& effect) {
  std::visit(Overloaded{[&](const StartAttempt& start) {
                          node_.start(start.pull, scenario_.images[pod(start.caller).image]);
                        },
                        [&](const StopAttempt& stop) { node_.stop(stop.pull); },
                        [&](const Inspect& round) {
                          agenda_.emplace(now_ + call_time,
                                          [this, round] { inspect(round.pulls); });
                        },
                        [&](const CheckPresence& check) {
                          if (!node_.has(scenario_.images[pod(check.caller).image])) return;
                          agenda_.emplace(now_ + call_time, [this, check] {
                            apply(scheduler_.report_presence(now(), check.pull, true));
                          });
                        },
                        [&](const Answer& answer) {
                          if (answer.result != PullResult::success) return;
                          result_.waits[static_cast<std::size_t>(answer.caller)] =
                              now_ - pod(answer.caller).at;
                        },
                        [](const Release&) {},
                        [&](const Event& event) {
                          if (std::holds_alternative<event::Downloaded>(event.what)) return;
                          if (hooks_.narrate) hooks_.narrate(now_, event);
                          result_.story.push_back({now_, event});
                        }},
             effect);
}

void World::apply(Effects effects) {
  if (hooks_.effects) hooks_.effects(effects);
  for (const Effect& effect : effects) {
    referee_.check(now_, effect);
    carry_out(effect);
  }
}

Result World::run() {
  plan();
  while (true) {
    std::vector<Node::Ending> endings;
    double next = node_.settle(endings);
    for (const auto& ending : endings) end(ending.pull, ending.outcome);
    if (!endings.empty()) continue;

    const auto wakeup = scheduler_.next_wakeup();
    if (wakeup) next = std::min(next, to_seconds(*wakeup - epoch) + 1e-6);
    if (!agenda_.empty()) next = std::min(next, agenda_.begin()->first);
    if (std::isinf(next)) break;
    if (next > end_of_time) throw BrokenPromise{"the scheduler never came to rest"};
    node_.advance_to(now_ = std::max(now_, next));
    if (!agenda_.empty() && agenda_.begin()->first <= now_) {
      agenda_.extract(agenda_.begin()).mapped()();
    } else if (wakeup && *wakeup <= now()) {
      apply(scheduler_.advance(now()));
    }
  }
  referee_.check_nothing_left();
  result_.bytes_sent = node_.bytes_sent();
  return std::move(result_);
}

}  // namespace

double Result::mean_wait() const {
  double sum = 0;
  for (const auto& wait : waits) sum += wait.value_or(0);
  const auto served =
      std::ranges::count_if(waits, [](const auto& wait) { return wait.has_value(); });
  return sum / static_cast<double>(served);
}

Result simulate(const Scenario& scenario, const Hooks& hooks) {
  return World{scenario, hooks}.run();
}

double best_kubelet_wait(const Scenario& scenario) {
  double best = end_of_time;
  for (const auto slots : kubelet_slots) {
    best = std::min(best, simulate(under_kubelet(scenario, slots)).mean_wait());
  }
  return best;
}

}  // namespace pulld::simulation
