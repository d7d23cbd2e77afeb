#include "prefetch_plan.hpp"

#include <algorithm>

namespace pulld::scheduler {

bool is_worth_sizing(const Estimates& estimates, const Table& table, const Pull& prefetch) {
  const Tuning& tuning = estimates.tuning();
  const Pod* pod = prefetch.callers.begin()->second->pod;
  const auto is_being_sized = [](const Pull* other) {
    return other->is_prefetch() && !other->download().sized() && !other->stalled();
  };
  return tuning.rules.rank_by_pod && prefetch.attempts.count == 0 && pod != nullptr &&
         !pod->waiting.empty() && std::ssize(table.queue().paused()) < tuning.most_paused / 2 &&
         std::ranges::none_of(table.running(), is_being_sized);
}

bool could_not_give_way(const Estimates& estimates, const Table& table, const Pull& prefetch) {
  if (estimates.context().runtime.traits.can_resume) return false;
  const auto is_other_pods = [&prefetch](const Pull* other) {
    return !other->is_prefetch() && other->shown.for_pod && other->uses_link() &&
           other->shown.pod_uid != prefetch.shown.pod_uid;
  };
  return std::ranges::count_if(table.running(), &Pull::is_prefetch) >=
             estimates.tuning().unpausable_prefetches ||
         std::ranges::any_of(table.running(), is_other_pods);
}

Action vacate_slot(const Estimates& estimates, const Table& table, Pull& prefetch) {
  const Context& context = estimates.context();
  if (table.overflow() < context.policy.max_slow) return Move{&prefetch, Place::overflow};
  if (context.runtime.traits.can_resume) return Stop{&prefetch, PauseReason::preempted};
  return End{&prefetch, PullResult::abandoned};
}

}  // namespace pulld::scheduler
