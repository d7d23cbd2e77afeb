#include "pass_through.hpp"

#include <optional>

#include "stalls.hpp"

namespace pulld::scheduler {
namespace {

using enum ArrivalLine::Lane;

// Where the kubelet would fail a call untried, for want of a token or of the runtime, it waits.
std::optional<Wait> wait_of(const Context& context, const Table& table, ArrivalLine::Entry entry,
                            Instant admissions_resume_at) {
  if (!context.runtime.reachable) return Wait{WaitReason::runtime_away};
  if (entry.lane == delayed) return Wait{WaitReason::retry, entry.pull->not_before};
  if (context.now < admissions_resume_at) {
    return Wait{WaitReason::admissions_paused, admissions_resume_at};
  }
  if (entry.lane == no_pod) return std::nullopt;
  const ArrivalLine& line = table.line();
  const auto limit = context.policy.max_parallel;
  if (limit && table.slots() + line.kept_slots() >= *limit) {
    return Wait{WaitReason::pulls_ahead, line.next_expiry().value_or(Instant{})};
  }
  return entry.lane == in_turn ? token_wait(context.now, table, *entry.pull) : std::nullopt;
}

}  // namespace

Policy in_force(Policy policy) {
  if (!policy.observe_only) return policy;
  // The progress timeout then only bounds the wait for a runtime that is away.
  return {.observe_only = true,
          .max_parallel = policy.max_parallel,
          .rate = policy.rate,
          .order = PullOrder::arrival,
          .progress_timeout = policy.progress_timeout};
}

Plan plan_pass_through(const Context& context, const Table& table, std::size_t count,
                       Instant admissions_resume_at) {
  Plan plan;
  for (const ArrivalLine::Entry& entry : table.line().first(count)) {
    const auto wait = wait_of(context, table, entry, admissions_resume_at);
    if (!wait && plan.waits.empty()) {
      plan.action = Start{.pull = entry.pull,
                          .place = entry.lane == no_pod ? Place::overflow : Place::slot,
                          .takes_token = entry.lane == in_turn};
    }
    plan.waits.emplace_back(entry.pull, wait.value_or(Wait{WaitReason::pulls_ahead}));
  }
  return plan;
}

bool may_be_own_fault(const Context& context, const Pull& pull, const AttemptResult& result,
                      Instant last_drop) {
  const Download& download = pull.download();
  // The runtime alone finds a partial layer only if another pull has just left it behind. Any other
  // was kept by one of pulld's leases, before a reload or a restart.
  const bool failed_to_resume = context.runtime.traits.can_resume && result.resolved &&
                                download.resumes() && !download.attempt_stepped() &&
                                last_drop + context.tuning.trial < pull.placed_at;
  return result.undone || failed_to_resume || pull.attempts.count > 1;
}

}  // namespace pulld::scheduler
