// The engine's part in a hand-over, on the side of the old pulld and of the new one.

#include <algorithm>
#include <utility>

#include "engine_impl.hpp"

namespace pulld::engine {

using privacy::Secrecy;

Unfinished Engine::Impl::let_go() {
  Unfinished left{.running = expected_.take_unclaimed(),
                  .leases = runtime_.let_go(),
                  .paused_for = pause_left().value_or(Duration{})};
  const auto is_served = [this](const scheduler::Waiter& waiter) {
    return !waiter.prefetch && scheduler_.is_served(waiter.caller);
  };
  for (const scheduler::PullStatus& pull : status()) {
    const auto open = pull.prefetch ? runtime::Attempt{} : runtime_.detach(pull.pull);
    if (!open.adopted) continue;
    const bool answers = open.answers && std::ranges::any_of(pull.waiters, is_served);
    auto& callers = left.running.emplace_back(Unfinished::Pull{open.adopted}).callers;
    for (const scheduler::Waiter& waiter : pull.waiters) {
      const Caller* caller = callers_.find(waiter.caller);
      if (waiter.prefetch || caller == nullptr) continue;
      callers.push_back({caller->request, answers && (is_served(waiter) || caller->served_before)});
    }
  }
  shut_down();
  return left;
}

void Engine::Impl::take_over(Unfinished left) {
  for (runtime::PullLease& lease : left.leases) {
    lease.has_open_attempt = std::ranges::any_of(left.running, [&lease](const auto& pull) {
      return pull.attempt->facts().lease == lease.id;
    });
  }
  runtime_.inherit(left.leases);
  expected_ = ExpectedCallers{std::move(left.running)};
  pause_admissions(left.paused_for);
}

void Engine::Impl::end_take_over() {
  expected_ = {};
  apply_pause();
}

// The attempts that are yet to be adopted count against the limits, so nothing else may start.
void Engine::Impl::apply_pause() {
  const Instant held_until = expected_.has_attempts() ? now() + std::chrono::minutes{1} : Instant{};
  apply(scheduler_.pause_admissions(now(), std::max(paused_until_, held_until)));
  enable_prefetches();
}

// An attempt that was sent for another caller may have used a login that this one lacks.
void Engine::Impl::adopt(runtime::Attempt& attempt, ExpectedCallers::Claim claim) {
  if (!claim.served) {
    attempt.secrecy = claim.attempt->facts().is_private ? Secrecy::kept : Secrecy::none;
  }
  attempt.adopted = std::move(claim.attempt);
  attempt.answers = claim.served;
}

}  // namespace pulld::engine
