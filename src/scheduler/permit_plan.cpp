#include "permit_plan.hpp"

#include <algorithm>
#include <functional>

#include "permits.hpp"

namespace pulld::scheduler {

// Who holds the permits is only inferred, so a pull that is known to be stuck gives way first.
std::optional<Action> PermitPlan::secure_permits(const Ranked& entry) const {
  const Pull& pull = *entry.pull;
  if (!estimates_.node().permits.count()) return std::nullopt;
  if (pull.is_prefetch() &&
      std::ranges::any_of(table_.running(), std::not_fn(&Pull::is_prefetch))) {
    return std::nullopt;
  }
  if (pull.ranks_last()) return take_permits_back(entry);
  if (pull.measured.awaits_permit || pull.verdict.health == Health::lagging) {
    for (const Ranked& other : behind_) {
      if (other.pull->ranks_last() && other.pull->download().open_layers() > 0 &&
          bets_.may_take_permits_of(*other.pull, entry)) {
        return Stop{other.pull, PauseReason::permits, true};
      }
    }
  }
  return pull.verdict.blocked_by == BlockedBy::permit ? free_permit(entry) : std::nullopt;
}

// Stuck pulls hold permits in the order of their arrival, as under the runtime alone. Who holds
// them is only inferred, so one that seems to wait is stopped too, but only once.
std::optional<Action> PermitPlan::take_permits_back(const Ranked& entry) const {
  const Pull& pull = *entry.pull;
  if (!first_request(pull) || (pull.download().attempt_stepped() && !pull.measured.awaits_permit)) {
    return std::nullopt;
  }
  for (Pull* other : table_.running()) {
    const Download& download = other->download();
    const bool may_hold = download.streams() > 0 ||
                          (download.open_layers() > 0 && other->attempts.displacements == 0);
    if (arrived_before(pull, *other) && other->ranks_last() && may_hold &&
        bets_.may_take_permits_of(*other, entry)) {
      return Stop{other, PauseReason::permits, true};
    }
  }
  return std::nullopt;
}

std::optional<Action> PermitPlan::free_permit(const Ranked& entry) const {
  const Pull& pull = *entry.pull;
  const Duration setup = pull.registry->path.setup_time(context_.tuning);
  if (context_.now - pull.verdict.blocked_since < setup / 2) return std::nullopt;
  const auto asked_at = first_request(pull);
  const auto in_the_way = [&](const Pull& other) {
    return other.download().streams() > 0 ||
           (other.download().open_layers() > 0 && first_request(other) <= asked_at);
  };
  for (Pull* other : table_.running()) {
    if (other != &pull && in_the_way(*other) && bets_.may_take_permits_of(*other, entry)) {
      return Stop{other, PauseReason::permits, true};
    }
    if (other != &pull && bets_.may_pause_for_trial(*other, pull))
      return Stop{other, PauseReason::permits};
  }
  // Permits that come free would go to those ahead of it anyway.
  if (!load_.link_has_room(pull)) return std::nullopt;
  // The last stop may have freed enough, which the next inspection will show.
  if (table_.awaits_flush()) return std::nullopt;
  for (const Ranked& other : behind_) {
    if (in_the_way(*other.pull) &&
        (bets_.gives_way_for_nothing(other, entry) ||
         (bets_.worth_swapping(other, entry) && bets_.may_pause(other, entry)))) {
      return Stop{other.pull, PauseReason::permits};
    }
  }
  return std::nullopt;
}

}  // namespace pulld::scheduler
