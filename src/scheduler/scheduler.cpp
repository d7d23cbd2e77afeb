#include "pulld/scheduler/scheduler.hpp"

#include <algorithm>
#include <utility>

#include "calls.hpp"
#include "judge.hpp"
#include "observer.hpp"
#include "pass_through.hpp"
#include "plan.hpp"
#include "pulld/base/overloaded.hpp"
#include "report.hpp"
#include "stalls.hpp"
#include "table.hpp"

namespace pulld::scheduler {

// One step goes one way: observe, judge, plan, apply.
struct Scheduler::Stages {
  Stages(Policy policy, int cores, std::uint64_t seed, const Tuning& tuning)
      : context{.policy = in_force(std::move(policy)), .tuning = tuning},
        observer{context, cores},
        calls{estimates, table, seed} {}

  void judge_all(std::vector<Observation> round);
  Effects settle(bool inspected = false);
  Plan plan_schedule(bool thorough);
  std::optional<Action> next_action(bool thorough);
  void apply(const Action& action);
  void request_inspection();
  void wake_at(std::optional<Instant> at) {
    if (at > context.now) wakeup = std::min(wakeup.value_or(*at), *at);
  }

  Context context;
  Observer observer;
  Estimates estimates{context, observer.node()};
  Table table{estimates};
  Calls calls;

  Instant admissions_resume_at{};
  Instant runtime_left_at{};
  std::optional<Instant> inspecting_since;
  Instant inspected_at{};
  Instant busy_since{};  // Some pull has run ever since.
  bool was_idle = true;
  bool awaits_space = false;  // Some pull does, which only another look at the disk can end.
  std::optional<Instant> wakeup;
};

void Scheduler::Stages::judge_all(std::vector<Observation> round) {
  // A pull that waits for a layer shares the verdict on its holder.
  std::stable_partition(round.begin(), round.end(), [](const Observation& seen) {
    return seen.pull->measured.layer_holder == PullId{};
  });
  for (const Observation& seen : round) {
    table.record(*seen.pull, judge(estimates, seen, table.find(seen.pull->measured.layer_holder)));
  }
}

Plan Scheduler::Stages::plan_schedule(bool thorough) {
  std::vector<Pull*> candidates = table.queue().shortlist();
  for (Pull* pull : candidates) observer.note_shared_layers(*pull);
  if (thorough) {
    const StallPlan stalls = plan_for_stalls(estimates, table);
    if (stalls.action) return {.action = stalls.action};
    wake_at(stalls.wake_at);
    candidates.insert(candidates.end(), table.running().begin(), table.running().end());
  }
  return plan(estimates, table, table.queue().rank(std::move(candidates)), admissions_resume_at);
}

std::optional<Action> Scheduler::Stages::next_action(bool thorough) {
  const Plan next = context.policy.observe_only
                        ? plan_pass_through(context, table, 1, admissions_resume_at)
                        : plan_schedule(thorough);
  if (next.action) return next.action;
  awaits_space = false;
  for (const auto& [pull, wait] : next.waits) {
    wake_at(wait.until);
    awaits_space |= wait.reason == WaitReason::disk_space;
    if (wait.reason == WaitReason::node_token || wait.reason == WaitReason::registry_token) {
      table.note_token_wait(*pull);
    }
  }
  return std::nullopt;
}

void Scheduler::Stages::apply(const Action& action) {
  std::visit(Overloaded{[this](const End& end) { calls.apply(end); },
                        [this](const Split& split) { calls.apply(split); },
                        [this](const auto& other) { table.apply(other); }},
             action);
  if (std::holds_alternative<Start>(action) || std::holds_alternative<Move>(action)) return;
  // The locks and the permits of a stopped attempt pass to the next in line.
  observer.find_blockers(table.running());
  std::vector<Observation> blocked;
  for (Pull* pull : table.running()) {
    if (pull->verdict.blocked_by != BlockedBy::nothing) blocked.push_back({.pull = pull});
  }
  judge_all(std::move(blocked));
}

void Scheduler::Stages::request_inspection() {
  const auto& running = table.running();
  if (inspecting_since || (running.empty() && !table.awaits_flush() && !awaits_space)) return;
  const Tuning& tuning = context.tuning;
  const bool shows_progress = context.runtime.traits.shows_progress;
  const Instant last = std::max(inspected_at, busy_since);
  Duration interval = std::max(shows_progress ? tuning.inspect_busy : tuning.inspect_pressure,
                               tuning.inspect_per_pull * std::ssize(running));
  if (context.now >= last + interval && !table.awaits_flush()) {
    const auto silent = [](const Pull* pull) { return pull->stalled() && pull->verdict.slow; };
    const auto unpacks = [](const Pull* pull) { return pull->verdict.phase == Phase::unpacking; };
    if (std::ranges::all_of(running, silent)) {
      interval = std::max(interval, tuning.inspect_quiet);
    } else if ((table.pulls().size() == 1 && context.now - busy_since > tuning.settled_after) ||
               (table.pulls().size() == running.size() && std::ranges::all_of(running, unpacks))) {
      interval = std::max(interval, tuning.inspect_alone);
    }
  }
  if (context.now < last + interval) return wake_at(last + interval);

  Inspect inspect{table.flushed(), std::ranges::any_of(running, [](const Pull* pull) {
                    return pull->measured.short_of_space_since.has_value();
                  })};
  inspect.pulls.insert(inspect.pulls.begin(), running.size(), {});
  std::ranges::transform(running, inspect.pulls.begin(), &Pull::id);
  if (!shows_progress) inspect.pulls.clear();
  inspecting_since = context.now;
  table.emit(std::move(inspect));
}

// Every input ends here, so no decision depends on which one it was.
Effects Scheduler::Stages::settle(bool inspected) {
  const Policy& policy = context.policy;
  wakeup.reset();
  if (was_idle) busy_since = context.now;
  wake_at(calls.expire(policy.pull_timeout, {}, PullResult::timeout));
  if (!context.runtime.reachable && policy.progress_timeout > Duration{}) {
    wake_at(calls.expire(std::max(policy.progress_timeout, context.tuning.runtime_restart),
                         runtime_left_at, PullResult::runtime_away));
  }
  table.release_due();
  // Estimates shift with each action, so a bound is what rules out going round in circles.
  for (std::size_t left = 2 * table.pulls().size() + 8;; --left) {
    calls.rerank();
    const auto action = next_action(inspected || policy.adaptive ||
                                    std::ssize(table.running()) <= context.tuning.most_ranked);
    if (action && left == 0) wake_at(context.now + context.tuning.inspect_busy);
    if (!action || left == 0) break;
    apply(*action);
    inspected &= !std::holds_alternative<Start>(*action);
  }
  wake_at(table.next_release());
  table.check_presence();
  request_inspection();
  was_idle = table.running().empty() && !table.awaits_flush() && !awaits_space;
  return table.take_effects();
}

Scheduler::Scheduler(Policy policy, int cores, std::uint64_t seed, const Tuning& tuning)
    : stages_{std::make_unique<Stages>(std::move(policy), cores, seed, tuning)} {}

Scheduler::~Scheduler() = default;

Scheduler::Stages& Scheduler::at(Instant now) const {
  stages_->context.now = std::max(stages_->context.now, now);
  return *stages_;
}

void Scheduler::number_pulls_after(PullId last) {
  stages_->table.number_after(last);
}

PullId Scheduler::spare_id() {
  return stages_->table.next_id();
}

Effects Scheduler::submit(Instant now, CallerId caller, const Request& request) {
  at(now).calls.submit(caller, request);
  return stages_->settle();
}

Effects Scheduler::withdraw(Instant now, CallerId caller) {
  at(now).calls.dismiss(caller, PullResult::abandoned);
  return stages_->settle();
}

Effects Scheduler::dismiss(Instant now, const std::vector<CallerId>& callers, PullResult result) {
  for (const CallerId caller : callers) at(now).calls.dismiss(caller, result);
  return stages_->settle();
}

Effects Scheduler::reconsider(Instant now, const std::vector<Ruling>& rulings) {
  Calls& calls = at(now).calls;
  for (const auto& [caller, priority, pod_priority] : rulings) {
    if (priority) {
      calls.set_priority(caller, *priority, pod_priority);
    } else {
      calls.dismiss(caller, PullResult::abandoned);
    }
  }
  return stages_->settle();
}

Effects Scheduler::complete(Instant now, PullId pull, const AttemptResult& result) {
  Stages& stages = at(now);
  Pull* found = stages.table.find(pull);
  if (found != nullptr && found->running()) {
    const Observation seen = stages.observer.observe_end(*found, result);
    stages.table.record(seen);
    stages.table.record(*found, judge_ended(*found, seen));
    stages.calls.attempt_ended(*found, result);
  }
  return stages.settle();
}

Effects Scheduler::observe(Instant now, const std::vector<Progress>& pulls, double io_pressure,
                           const DiskSpace& disk) {
  Stages& stages = at(now);
  const Instant answered = stages.context.now;
  const Instant last = std::max(std::exchange(stages.inspected_at, answered), stages.busy_since);
  const Instant asked = std::exchange(stages.inspecting_since, {}).value_or(answered);
  std::vector<Report> reports;
  for (const Progress& progress : pulls) {
    if (Pull* pull = stages.table.find(progress.pull)) reports.push_back({pull, &progress});
  }
  stages.table.inspected(asked, stages.context.runtime.hung ? Duration{} : answered - last);
  stages.observer.set_io_pressure(io_pressure);
  auto round = stages.observer.observe({asked, answered}, reports, stages.table.running());
  stages.observer.observe_disk(disk, stages.table.running());
  if (!stages.context.runtime.traits.shows_progress) {
    for (Pull* pull : stages.table.running()) round.push_back({.pull = pull, .visible = false});
  }
  for (const Observation& seen : round) stages.table.record(seen);
  if (!stages.context.runtime.hung) stages.judge_all(std::move(round));
  return stages.settle(true);
}

Effects Scheduler::report_presence(Instant now, PullId pull, bool present) {
  Table& table = at(now).table;
  table.record_presence(table.find(pull), present);
  return stages_->settle();
}

Effects Scheduler::set_runtime(Instant now, RuntimeState runtime) {
  Stages& stages = at(now);
  const RuntimeState before = std::exchange(stages.context.runtime, runtime);
  if (before.reachable && !runtime.reachable) stages.runtime_left_at = stages.context.now;
  if (before.reachable != runtime.reachable || before.traits != runtime.traits) {
    stages.observer.runtime_changed();
  }
  return stages.settle();
}

Effects Scheduler::reconfigure(Instant now, Policy policy) {
  at(now).context.policy = in_force(std::move(policy));
  stages_->table.reconfigure();
  return stages_->settle();
}

Effects Scheduler::pause_admissions(Instant now, Instant until) {
  at(now).admissions_resume_at = until;
  return stages_->settle();
}

Effects Scheduler::shut_down(Instant now) {
  at(now).calls.shut_down();
  return stages_->settle();
}

Effects Scheduler::advance(Instant now) {
  return at(now).settle();
}

std::optional<Instant> Scheduler::next_wakeup() const {
  return stages_->wakeup;
}

bool Scheduler::is_served(CallerId caller) const {
  return stages_->calls.is_served(caller);
}

bool Scheduler::is_finishing(CallerId caller) const {
  return stages_->calls.is_finishing(caller);
}

std::vector<PullStatus> Scheduler::status(Instant now) const {
  Stages& stages = at(now);
  std::vector<Pull*> all;
  for (auto& [id, pull] : stages.table.pulls()) all.push_back(&pull);
  if (stages.context.policy.observe_only) {
    return report_pulls(
        stages.context, stages.table.running(),
        plan_pass_through(stages.context, stages.table, all.size(), stages.admissions_resume_at));
  }
  const auto order = stages.table.queue().rank(all);
  std::vector<Pull*> running;
  for (const Ranked& entry : order) {
    if (entry.pull->running()) running.push_back(entry.pull);
  }
  return report_pulls(stages.context, running,
                      plan(stages.estimates, stages.table, order, stages.admissions_resume_at));
}

Summary Scheduler::summary(Instant now) const {
  const Stages& stages = at(now);
  Summary summary = report_summary(stages.estimates, stages.table);
  if (stages.admissions_resume_at > now) {
    summary.admissions_paused_for = stages.admissions_resume_at - now;
  }
  return summary;
}

}  // namespace pulld::scheduler
