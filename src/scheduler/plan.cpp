#include "plan.hpp"

#include <algorithm>
#include <tuple>
#include <variant>

#include "account.hpp"
#include "bets.hpp"
#include "load.hpp"
#include "stalls.hpp"

namespace pulld::scheduler {
namespace {

class Walk {
 public:
  Walk(const Estimates& estimates, const Table& table, Instant admissions_resume_at)
      : estimates_{estimates},
        context_{estimates.context()},
        table_{table},
        bets_{estimates, table},
        load_{estimates, table},
        admissions_resume_at_{admissions_resume_at} {}

  Plan run(std::span<const Ranked> order);

 private:
  std::variant<Action, Wait> admit(const Ranked& entry);
  [[nodiscard]] std::optional<Action> review(const Ranked& entry) const;
  [[nodiscard]] bool minds_link() const;
  [[nodiscard]] bool waits_for_link(const Pull& pull) const;
  [[nodiscard]] WaitReason slot_shortage(const Pull& pull) const;
  [[nodiscard]] std::optional<Action> displace(const Pull& pull, WaitReason shortage) const;
  [[nodiscard]] std::optional<Action> preempt(const Ranked& entry, WaitReason shortage) const;
  [[nodiscard]] std::optional<Action> free_permit(const Ranked& entry) const;

  const Estimates& estimates_;
  const Context& context_;
  const Table& table_;
  Bets bets_;
  Load load_;
  Instant admissions_resume_at_;
  std::vector<Ranked> ahead_;   // Healthy pulls with bytes to fetch, running or not.
  std::vector<Ranked> behind_;  // The running pulls further down, the last ranked first.
  bool cores_taken_ = false;
};

Plan Walk::run(std::span<const Ranked> order) {
  std::copy_if(order.rbegin(), order.rend(), std::back_inserter(behind_),
               [](const Ranked& entry) { return entry.pull->running(); });
  Plan plan;
  for (const Ranked& entry : order) {
    Pull& pull = *entry.pull;
    if (pull.running()) {
      behind_.pop_back();
      if (!plan.action) plan.action = review(entry);
      load_.add(pull);
    } else if (const auto step = admit(entry); std::holds_alternative<Wait>(step)) {
      plan.waits.emplace_back(&pull, std::get<Wait>(step));
    } else {
      plan.waits.emplace_back(&pull, Wait{WaitReason::pulls_ahead});
      if (!plan.action) plan.action = std::get<Action>(step);
    }
    const bool gains = pull.running() ? pull.uses_link() && !pull.measured.awaits_permit
                                      : !pull.stalled() && !estimates_.node().permits.count();
    if (gains && pull.download().remaining() > 0) ahead_.push_back(entry);
  }
  return plan;
}

// A fixed limit is the operator's to fill, but pulls without a slot must not crowd the link.
bool Walk::minds_link() const {
  return context_.runtime.traits.can_resume && (context_.policy.adaptive || table_.overflow() > 0);
}

bool Walk::waits_for_link(const Pull& pull) const {
  const bool permits = estimates_.node().permits.count().has_value();
  if (!minds_link() && !(permits && pull.download().sized())) return false;
  if (bets_.is_owed_trial(pull) || (!context_.policy.adaptive && pull.attempts.count == 0)) {
    return false;
  }
  // A stalled pull most likely takes nothing from the link, but it does take permits.
  if (pull.stalled() && !permits) return false;
  if (is_overdue(estimates_, pull) && !(pull.ranks_last() && pull.download().partial_bytes() > 0)) {
    return false;
  }
  return !load_.link_has_room(pull);
}

WaitReason Walk::slot_shortage(const Pull& pull) const {
  const auto full = [](int used, std::optional<int> limit) { return limit && used >= *limit; };
  if (full(pull.registry->slots, pull.registry->max_parallel)) return WaitReason::registry_limit;
  if (full(table_.slots(), context_.policy.max_parallel)) return WaitReason::pulls_ahead;
  const bool pressed = context_.policy.adaptive && estimates_.node().io_pressure &&
                       pull.priority() != Priority::critical &&
                       table_.slots() >= context_.tuning.slots_under_io_pressure;
  return pressed ? WaitReason::io_pressure : WaitReason::none;
}

std::variant<Action, Wait> Walk::admit(const Ranked& entry) {
  Pull& pull = *entry.pull;
  if (!context_.runtime.reachable) return Wait{WaitReason::runtime_away};
  if (pull.place != Place::queue) {
    const bool paced = pull.place == Place::backoff && pull.earliest_retry <= context_.now;
    return Wait{paced ? WaitReason::registry_cooldown : WaitReason::retry, pull.not_before};
  }
  if (pull.attempts.count == 0 && context_.now < admissions_resume_at_) {
    return Wait{WaitReason::admissions_paused, admissions_resume_at_};
  }
  if (waits_for_link(pull)) return Wait{WaitReason::pulls_ahead};
  // Once one pull waits for the cores, so do the longer ones behind it.
  cores_taken_ |= load_.wait_for_cores(pull) > Duration{};
  if (cores_taken_ && pull.download().sized() && !pull.stalled() && !is_overdue(estimates_, pull)) {
    return Wait{WaitReason::cores_busy};
  }

  const bool without_slot = pull.stalled() && table_.overflow() < context_.policy.max_slow;
  std::optional<Action> action = Start{&pull, without_slot ? Place::overflow : Place::slot};
  if (const auto shortage = slot_shortage(pull); !without_slot && shortage != WaitReason::none) {
    action = displace(pull, shortage);
    if (!action) action = preempt(entry, shortage);
    if (!action) return Wait{shortage};
  }
  if (const auto wait = token_wait(context_.now, table_, pull)) return *wait;
  return *action;
}

bool frees_slot_for(const Pull& holder, const Pull& pull, WaitReason shortage) {
  return holder.place == Place::slot &&
         (shortage != WaitReason::registry_limit || holder.registry == pull.registry);
}

// Applies when a slow pull keeps its slot only because every place without one is taken.
std::optional<Action> Walk::displace(const Pull& pull, WaitReason shortage) const {
  const auto holds_slot = [&](const Pull* holder) {
    return frees_slot_for(*holder, pull, shortage) && holder->verdict.slow;
  };
  if (pull.ranks_last() && context_.runtime.traits.shows_progress) return std::nullopt;
  if (std::ranges::none_of(table_.running(), holds_slot)) return std::nullopt;
  std::vector<Pull*> slow;
  std::map<Tenant, int> places;
  for (Pull* other : table_.running()) {
    if (other->place != Place::overflow && !holds_slot(other)) continue;
    ++places[other->shown.tenant];
    if (bets_.may_displace(*other)) slow.push_back(other);
  }
  if (slow.empty()) return std::nullopt;
  Pull* chosen = std::ranges::max(slow, {}, [&](const Pull* other) {
    return std::tuple{places[other->shown.tenant], other->ranks_last(),
                      -estimates_.restart_time(*other), other->placed_at};
  });
  return Stop{chosen, PauseReason::displaced, true};
}

std::optional<Action> Walk::preempt(const Ranked& entry, WaitReason shortage) const {
  if (entry.pull->ranks_last()) return std::nullopt;
  for (const Ranked& other : behind_) {
    Pull& holder = *other.pull;
    if (!frees_slot_for(holder, *entry.pull, shortage)) continue;
    // It will give up its slot in a moment, and a stop would waste its wait for a first byte.
    if (holder.download().silence() > context_.tuning.moment &&
        (holder.verdict.health != Health::healthy || !holder.download().attempt_stepped())) {
      continue;
    }
    if (!bets_.worth_swapping(other, entry)) continue;
    if (bets_.may_pause(other, entry)) return Stop{&holder, PauseReason::preempted};
    if (context_.tuning.rules.yield_unpausable && !bets_.is_owed_trial(holder) &&
        table_.overflow() < context_.policy.max_slow) {
      return Move{&holder, Place::overflow};
    }
  }
  return std::nullopt;
}

std::optional<Action> Walk::free_permit(const Ranked& entry) const {
  const Pull& pull = *entry.pull;
  const Duration setup = pull.registry->path.setup_time(context_.tuning);
  if (pull.ranks_last() || context_.now - pull.verdict.blocked_since < setup / 2)
    return std::nullopt;
  const auto asked_at = first_request(pull);
  const auto in_the_way = [&](const Pull& other) {
    return other.download().streams() > 0 ||
           (other.download().open_layers() > 0 && first_request(other) <= asked_at);
  };
  for (Pull* other : table_.running()) {
    if (other != &pull && in_the_way(*other) && bets_.may_take_permits_of(*other)) {
      return Stop{other, PauseReason::permits, true};
    }
  }
  // Permits that come free would go to those ahead of it anyway.
  if (!load_.link_has_room(pull)) return std::nullopt;
  for (const Ranked& other : behind_) {
    if (in_the_way(*other.pull) && bets_.worth_swapping(other, entry) &&
        bets_.may_pause(other, entry)) {
      return Stop{other.pull, PauseReason::permits};
    }
  }
  return std::nullopt;
}

std::optional<Action> Walk::review(const Ranked& entry) const {
  Pull& pull = *entry.pull;
  const bool takes_bandwidth = pull.uses_link() && pull.download().streams() > 0;
  if (context_.tuning.rules.pause_for_link && minds_link() && takes_bandwidth &&
      !load_.link_has_room(pull) && bets_.worth_pausing_for(entry, ahead_)) {
    return Stop{&pull, PauseReason::link_full};
  }
  if (pull.uses_link() && !pull.measured.awaits_permit &&
      bets_.worth_pausing_to_gain(entry, load_.wait_for_cores(pull))) {
    return Stop{&pull, PauseReason::cores_busy};
  }
  if (pull.verdict.blocked_by == BlockedBy::permit) {
    if (auto action = free_permit(entry)) return action;
  }

  // A pull without a slot that has picked up speed competes for one again.
  if (pull.place != Place::overflow || pull.verdict.slow || !pull.uses_link() ||
      !pull.download().attempt_stepped()) {
    return std::nullopt;
  }
  const WaitReason shortage = slot_shortage(pull);
  if (shortage == WaitReason::none) return Move{&pull, Place::slot};
  const auto action = preempt(entry, shortage);
  if (action && std::holds_alternative<Stop>(*action)) return action;
  if (bets_.worth_pausing_for(entry, ahead_)) return Stop{&pull, PauseReason::preempted};
  return std::nullopt;
}

}  // namespace

Plan plan(const Estimates& estimates, const Table& table, std::span<const Ranked> order,
          Instant admissions_resume_at) {
  return Walk{estimates, table, admissions_resume_at}.run(order);
}

}  // namespace pulld::scheduler
