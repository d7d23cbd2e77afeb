#include "pulld/scheduler/scheduler.hpp"

#include <algorithm>
#include <utility>

#include "dispatch.hpp"
#include "observation.hpp"
#include "pulld/base/limits.hpp"
#include "report.hpp"
#include "stalls.hpp"
#include "state.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

// A pull that keeps finding the runtime gone may be what crashes it.
constexpr int most_runtime_losses = 10;
// One for each interruption is the rule. More follow if the pull reaches further partial layers
// only later.
constexpr int most_refused_resumes = 5;

constexpr double io_pressure_high = 0.4;
constexpr double io_pressure_low = 0.25;

// Ends the pulls that arrived, or began to wait at `not_before`, more than `timeout` ago.
void expire(State& state, Duration timeout, Instant not_before, PullResult result) {
  while (timeout > Duration{} && !state.pulls.empty()) {
    Pull& oldest = state.pulls.begin()->second;
    const Instant deadline = std::max(oldest.arrived_at, not_before) + timeout;
    if (state.now < deadline) return state.wake_at(deadline);
    state.finish(oldest, result);
  }
}

void release_delayed(State& state) {
  while (!state.delayed.empty() && state.delayed.begin()->first <= state.now) {
    state.move(state.pulls.at(state.delayed.begin()->second), Place::queue);
  }
}

// A pull outlives its last caller only to finish unpacking, which a cancel would throw away.
bool is_unwanted(const Pull& pull) {
  return pull.callers.empty() &&
         !(pull.running() && pull.health.visible && pull.download.only_unpacking());
}

// Every input ends here, so no decision depends on which one it was.
Effects settle(State& state) {
  state.wakeup.reset();
  expire(state, state.policy.pull_timeout, {}, PullResult::timeout);
  if (!state.runtime.reachable) {
    // Never less than a restart takes, however short the operator's timeout.
    expire(state, std::max<Duration>(state.policy.progress_timeout, 1min), state.runtime_left_at,
           PullResult::runtime_away);
  }
  for (Pull* pull : std::vector{state.running}) {
    if (is_unwanted(*pull)) state.finish(*pull, PullResult::abandoned);
  }
  release_delayed(state);
  treat_stalls(state);
  if (state.running.empty() || !state.policy.adaptive) state.io_pressure = false;
  dispatch(state);
  for (const Pull* pull : state.running) {
    if (!pull->health.visible) state.wake_at(pull->placed_at + state.policy.slow_threshold);
  }
  if (!state.delayed.empty()) state.wake_at(state.delayed.begin()->first);
  request_inspection(state);
  return std::exchange(state.effects, {});
}

void refuse(State& state, CallerId caller, const Request& request, PullResult result) {
  Pull refused;
  refused.id = PullId{++state.pulls_created};
  refused.image = request.image;
  refused.registry_host = request.registry;
  refused.lead = {request.pod_namespace, request.pod_name, request.priority};
  state.effects.emplace_back(Answer{refused.id, caller, result});
  state.emit(refused, event::Finished{.result = result});
}

bool queue_is_full(const State& state, Priority priority) {
  const std::size_t reserve = priority == Priority::critical ? limits::critical_reserve : 0;
  return state.by_caller.size() >= limits::waiting_callers + reserve;
}

void leave(State& state, CallerId caller, PullResult result) {
  const auto found = state.by_caller.find(caller);
  if (found == state.by_caller.end()) return;
  Pull& pull = *found->second;
  if (result == PullResult::cancelled) state.effects.emplace_back(Answer{pull.id, caller, result});
  const Caller leaver = pull.callers.at(caller);
  state.remove_caller(pull, caller);
  if (is_unwanted(pull)) return state.finish(pull, result);
  state.emit(pull, leaver, event::Left{});
}

std::optional<Duration> retry_delay(State& state, Pull& pull, Outcome outcome) {
  if (outcome == Outcome::runtime_away) {
    if (++pull.runtime_losses > most_runtime_losses) return std::nullopt;
    return doubled(100ms, std::min(pull.runtime_losses, 6));
  }
  if (outcome == Outcome::bad_range) {
    state.learn_range(pull, RangeSupport::ignored);
    if (++pull.refused_resumes > most_refused_resumes) return std::nullopt;
    // At once, or a pull that shares the layer would begin it meanwhile and be paused in turn.
    return Duration{};
  }
  if (outcome != Outcome::throttled && outcome != Outcome::transient) return std::nullopt;
  pull.registry->cooldown.after_failure(state.now, outcome == Outcome::throttled, state.jitter());
  return pull.retry.after_failure(state.now, state.jitter());
}

void end_attempt(State& state, Pull& pull, Outcome outcome) {
  if (outcome == Outcome::success) {
    pull.registry->cooldown.after_success();
    state.cores.learn(pull.download.total(), pull.unpacked_for);
    return state.finish(pull, PullResult::success, outcome);
  }
  if (outcome != Outcome::bad_range) state.note_interruption(pull);
  const auto delay = retry_delay(state, pull, outcome);
  if (!delay || pull.callers.empty()) {
    const auto result =
        outcome == Outcome::runtime_away ? PullResult::runtime_away : PullResult::error;
    return state.finish(pull, result, outcome);
  }
  state.emit(pull, event::Retrying{outcome == Outcome::throttled      ? RetryCause::throttled
                                   : outcome == Outcome::bad_range    ? RetryCause::cannot_resume
                                   : outcome == Outcome::runtime_away ? RetryCause::runtime_away
                                                                      : RetryCause::transient,
                                   *delay});
  state.requeue(pull, *delay);
}

}  // namespace

Scheduler::Scheduler(Policy policy, int cores, std::uint64_t seed)
    : state_{std::make_unique<State>()} {
  state_->bucket = TokenBucket{policy.rate};
  state_->ranking.set_order(policy.order);
  state_->policy = std::move(policy);
  state_->cores.set_count(cores);
  state_->random.seed(seed);
}

Scheduler::~Scheduler() = default;

State& Scheduler::at(Instant now) {
  state_->now = std::max(state_->now, now);
  return *state_;
}

Effects Scheduler::submit(Instant now, CallerId caller, const Request& request) {
  State& state = at(now);
  if (state.shutting_down || queue_is_full(state, request.priority)) {
    refuse(state, caller, request,
           state.shutting_down ? PullResult::shutdown : PullResult::queue_full);
    return std::exchange(state.effects, {});
  }
  const Caller who{request.pod_namespace, request.pod_name, request.priority};
  if (const auto same = state.by_key.find(request.merge_key); same != state.by_key.end()) {
    state.add_caller(*same->second, caller, who);
    state.emit(*same->second, who, event::Merged{});
    return settle(state);
  }
  Pull& created = state.create(request);
  const PullId id = created.id;
  state.add_caller(created, caller, who);
  state.emit(created, event::Queued{});
  Effects effects = settle(state);
  const Pull* pull = state.find(id);
  if (pull != nullptr && pull->attempts == 0 && state.runtime.reachable &&
      state.policy.order == PullOrder::shortest_first) {
    effects.emplace_back(CheckPresence{id, caller});
  }
  return effects;
}

Effects Scheduler::withdraw(Instant now, CallerId caller) {
  leave(at(now), caller, PullResult::abandoned);
  return settle(*state_);
}

Effects Scheduler::cancel(Instant now, CallerId caller) {
  leave(at(now), caller, PullResult::cancelled);
  return settle(*state_);
}

Effects Scheduler::complete(Instant now, PullId pull, const AttemptResult& result) {
  const Outcome outcome = result.outcome;
  State& state = at(now);
  Pull* found = state.find(pull);
  if (found != nullptr && found->running()) end_attempt(state, *found, outcome);
  return settle(state);
}

Effects Scheduler::observe(Instant now, const std::vector<Progress>& pulls, double io_pressure) {
  State& state = at(now);
  state.io_pressure = io_pressure >= (state.io_pressure ? io_pressure_low : io_pressure_high);
  absorb(state, pulls);
  state.inspecting = false;
  state.inspected_at = state.now;
  return settle(state);
}

Effects Scheduler::report_presence(Instant now, PullId pull, bool present) {
  State& state = at(now);
  Pull* found = state.find(pull);
  if (present && found != nullptr && !found->download.sized()) {
    state.rerank(*found, [found] { found->present = true; });
  }
  return settle(state);
}

Effects Scheduler::set_runtime(Instant now, RuntimeState runtime) {
  State& state = at(now);
  if (state.runtime.reachable && !runtime.reachable) state.runtime_left_at = state.now;
  if (runtime != state.runtime) {
    state.permits.reset(runtime.traits.may_share_permits && runtime.traits.shows_progress);
  }
  if (!runtime.traits.shows_progress) {
    for (Pull* pull : state.running) pull->health.visible = false;
    state.just_stopped.clear();
  }
  state.runtime = runtime;
  return settle(state);
}

Effects Scheduler::reconfigure(Instant now, Policy policy) {
  State& state = at(now);
  std::vector<Pull*> queued;
  for (auto& [id, pull] : state.pulls) {
    if (pull.place == Place::queue) queued.push_back(&pull);
  }
  for (Pull* pull : queued) state.ranking.dequeue(*pull);
  state.ranking.set_order(policy.order);
  for (Pull* pull : queued) state.ranking.enqueue(*pull);

  state.bucket.reconfigure(state.now, policy.rate);
  state.policy = std::move(policy);
  for (auto& [host, registry] : state.registries) state.apply_limits(host, registry);
  return settle(state);
}

Effects Scheduler::pause_admissions(Instant now, Instant until) {
  at(now).admissions_resume_at = until;
  return settle(*state_);
}

Effects Scheduler::shut_down(Instant now) {
  State& state = at(now);
  state.shutting_down = true;
  while (!state.pulls.empty()) state.finish(state.pulls.begin()->second, PullResult::shutdown);
  return settle(state);
}

Effects Scheduler::advance(Instant now) {
  return settle(at(now));
}

std::optional<Instant> Scheduler::next_wakeup() const {
  return state_->wakeup;
}

std::vector<PullStatus> Scheduler::status(Instant now) const {
  return report_pulls(*state_, now);
}

Summary Scheduler::summary(Instant now) const {
  return report_summary(*state_, now);
}

}  // namespace pulld::scheduler
