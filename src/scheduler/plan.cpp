#include "plan.hpp"

#include <algorithm>
#include <limits>
#include <tuple>
#include <variant>

#include "account.hpp"
#include "bets.hpp"
#include "disk_plan.hpp"
#include "load.hpp"
#include "permit_plan.hpp"
#include "prefetch_plan.hpp"
#include "stalls.hpp"

namespace pulld::scheduler {
namespace {

class Walk {
 public:
  Walk(const Estimates& estimates, const Table& table, std::span<const Ranked> order,
       Instant admissions_resume_at)
      : estimates_{estimates},
        context_{estimates.context()},
        table_{table},
        bets_{estimates, table},
        load_{estimates, table},
        disk_{estimates, table, order},
        order_{order},
        admissions_resume_at_{admissions_resume_at} {}

  Plan run();

 private:
  std::variant<Action, Wait> admit(const Ranked& entry);
  [[nodiscard]] std::optional<Action> review(const Ranked& entry) const;
  [[nodiscard]] bool minds_link(const Pull& pull) const;
  [[nodiscard]] bool crowds_other_tenant(const Ranked& entry) const;
  [[nodiscard]] bool waits_for_link(const Ranked& entry) const;
  [[nodiscard]] std::optional<Wait> wait_for_same_image(const Pull& pull) const;
  [[nodiscard]] bool exceeds_cap(const Pull& pull) const;
  [[nodiscard]] WaitReason slot_shortage(const Pull& pull) const;
  [[nodiscard]] std::optional<Action> take_slot_of_prefetch(const Pull& pull,
                                                            WaitReason shortage) const;
  [[nodiscard]] Pull* least_staged(WaitReason shortage, const Pull& for_whom) const;
  [[nodiscard]] std::optional<Action> displace(const Pull& pull, WaitReason shortage) const;
  [[nodiscard]] std::optional<Action> preempt(const Ranked& entry, WaitReason shortage) const;
  [[nodiscard]] std::optional<Action> pause_for_link(const Ranked& entry) const;

  const Estimates& estimates_;
  const Context& context_;
  const Table& table_;
  Bets bets_;
  Load load_;
  DiskPlan disk_;
  std::span<const Ranked> order_;
  Instant admissions_resume_at_;
  std::vector<Ranked> ahead_;   // Healthy pulls with bytes to fetch, running or not.
  std::vector<Ranked> behind_;  // The running pulls further down, the last ranked first.
  double least_used_ = std::numeric_limits<double>::infinity();  // Of their tenants.
  bool cores_taken_ = false;
  bool pod_waits_ = false;  // For a pull that can use the link.
};

bool is_held_by(const Plan& plan, const Pull& pull, WaitReason reason) {
  return !pull.running() && plan.waits.back().second.reason == reason;
}

Plan Walk::run() {
  std::copy_if(order_.rbegin(), order_.rend(), std::back_inserter(behind_),
               [](const Ranked& entry) { return entry.pull->running(); });
  Plan plan;
  for (const Ranked& entry : order_) {
    Pull& pull = *entry.pull;
    if (!plan.action) plan.action = disk_.review(pull);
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
    // Nothing that the others give up would let it run.
    if (is_held_by(plan, pull, WaitReason::disk_space) ||
        is_held_by(plan, pull, WaitReason::bandwidth_cap)) {
      continue;
    }
    if (!pull.stalled() && pull.download().remaining() > 0)
      least_used_ = std::min(least_used_, entry.flow->used);
    const bool gains = pull.running() ? pull.uses_link() && !pull.measured.awaits_permit
                                      : !pull.stalled() && !estimates_.node().permits.count();
    pod_waits_ |= !pull.is_prefetch() && !pull.stalled();
    if (gains && pull.download().remaining() > 0) ahead_.push_back(entry);
  }
  return plan;
}

// A fixed limit is the operator's to fill, but pulls without a slot must not crowd the link.
bool Walk::minds_link(const Pull& pull) const {
  const auto others = std::ssize(table_.running()) - (pull.running() ? 1 : 0);
  const auto limit = context_.policy.max_parallel;
  return context_.runtime.traits.can_resume &&
         (context_.policy.adaptive || (pull.is_prefetch() && pod_waits_) ||
          (table_.overflow() > 0 && limit && others >= *limit));
}

// Under any limit, a tenant that has had clearly more of the link than another gives way to it.
bool Walk::crowds_other_tenant(const Ranked& entry) const {
  const double quantum = to_seconds(context_.tuning.quantum) * estimates_.link_rate();
  return context_.runtime.traits.can_resume &&
         entry.flow->used - least_used_ > quantum / entry.flow->weight;
}

bool Walk::waits_for_link(const Ranked& entry) const {
  const Pull& pull = *entry.pull;
  const bool permits = estimates_.node().permits.count().has_value();
  const bool fills_limit =
      !context_.policy.adaptive && pull.attempts.count == 0 && !(pull.is_prefetch() && pod_waits_);
  const bool minds = (!fills_limit && (minds_link(pull) || (permits && pull.download().sized()))) ||
                     crowds_other_tenant(entry);
  if (!minds || bets_.is_owed_trial(pull) || needs_no_bytes(pull)) return false;
  if (pull.is_prefetch() && is_worth_sizing(estimates_, table_, pull)) return false;
  // A stalled pull most likely takes nothing from the link, but it does take permits.
  if ((pull.stalled() || pull.awaits_first_byte()) && !permits) return false;
  // Its deadline binds only its own tenant.
  const bool overdue = entry.overdue() && std::ranges::all_of(ahead_, [&](const Ranked& other) {
                         return other.flow == entry.flow;
                       });
  return !overdue && !is_owed_attempt(estimates_, pull) && !load_.link_has_room(pull);
}

// Without progress data a stuck pull cannot be stopped, so one image must not take every place.
std::optional<Wait> Walk::wait_for_same_image(const Pull& pull) const {
  const Instant until = pull.placed_at + context_.tuning.blind_patience;
  const auto limit = context_.policy.max_parallel;
  const bool is_last_place =
      limit && std::ssize(table_.running()) + 1 >= *limit + context_.policy.max_slow;
  const auto is_slow_at_it = [&](const Pull* other) {
    return other->image == pull.image && !other->observed() && other->verdict.slow;
  };
  if (!is_last_place || context_.now >= until ||
      std::ranges::none_of(table_.running(), is_slow_at_it)) {
    return std::nullopt;
  }
  return Wait{WaitReason::shared_layer, until};
}

bool Walk::exceeds_cap(const Pull& pull) const {
  const auto rate = static_cast<double>(context_.policy.background_rate);
  if (rate == 0 || pull.priority() != Priority::background || !pull.uses_link()) return false;
  const Duration burst = std::max(
      context_.tuning.cap_burst,
      scaled(time_for(pull.download().partial_bytes(), rate), context_.tuning.cap_burst_share));
  return table_.background_cap().ready_at() - context_.now > burst && bets_.may_hold(pull);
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
  if (pull.place == Place::rest) return Wait{WaitReason::pulls_ahead, pull.not_before};
  if (pull.place == Place::backoff) {
    const bool paced = pull.earliest_retry <= context_.now;
    return Wait{paced ? WaitReason::registry_cooldown : WaitReason::retry, pull.not_before};
  }
  if (pull.attempts.count == 0 && !pull.rechecks_tag && context_.now < admissions_resume_at_) {
    return Wait{WaitReason::admissions_paused, admissions_resume_at_};
  }
  if (const auto wait = disk_.wait(pull)) return *wait;
  if (const Instant at = table_.background_cap().ready_at();
      at > context_.now && pull.priority() == Priority::background && !needs_no_bytes(pull)) {
    return Wait{WaitReason::bandwidth_cap, at};
  }
  if (const auto wait = wait_for_same_image(pull)) return *wait;
  if (waits_for_link(entry) ||
      (pull.is_prefetch() && could_not_give_way(estimates_, table_, pull))) {
    return Wait{WaitReason::pulls_ahead};
  }
  if (const auto until = load_.stagger(pull)) return Wait{WaitReason::cores_busy, *until};
  // Once one pull waits for the cores, so do the longer ones behind it.
  cores_taken_ |= load_.wait_for_cores(pull) > Duration{};
  if (cores_taken_ && pull.download().sized() && !pull.stalled() && !entry.overdue()) {
    return Wait{WaitReason::cores_busy};
  }

  const bool without_slot = pull.stalled() && table_.overflow() < context_.policy.max_slow;
  std::optional<Action> action = Start{&pull, without_slot ? Place::overflow : Place::slot};
  if (const auto shortage = slot_shortage(pull); !without_slot && shortage != WaitReason::none) {
    action = take_slot_of_prefetch(pull, shortage);
    if (!action && !pull.is_prefetch()) action = displace(pull, shortage);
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

std::optional<Action> Walk::take_slot_of_prefetch(const Pull& pull, WaitReason shortage) const {
  if (pull.is_prefetch()) return std::nullopt;
  for (const Ranked& other : behind_) {
    if (other.pull->is_prefetch() && frees_slot_for(*other.pull, pull, shortage)) {
      return vacate_slot(estimates_, table_, *other.pull);
    }
  }
  return std::nullopt;
}

// Where a stop loses every byte, only the pull with the fewest may be stopped, even if it has yet
// to prove stuck. So an outage of the network costs at most one pull its bytes.
Pull* Walk::least_staged(WaitReason shortage, const Pull& for_whom) const {
  const auto loss = [](const Pull* pull) {
    const Staged& staged = pull->download().staging()->seen();
    return std::tuple{staged.single_use_login, staged.bytes, pull->placed_at};
  };
  Pull* least = nullptr;
  for (Pull* other : table_.running()) {
    const bool in_doubt = other->verdict.health != Health::healthy ||
                          (other->verdict.phase == Phase::resolving &&
                           other->verdict.blocked_by == BlockedBy::nothing);
    if (other->download().staging() && other->observed() && in_doubt &&
        (other->place == Place::overflow || frees_slot_for(*other, for_whom, shortage)) &&
        (least == nullptr || loss(other) < loss(least))) {
      least = other;
    }
  }
  return least;
}

// Applies when a slow pull keeps its slot only because every place without one is taken.
std::optional<Action> Walk::displace(const Pull& pull, WaitReason shortage) const {
  const auto holds_slot = [&](const Pull* holder) {
    return frees_slot_for(*holder, pull, shortage) && holder->verdict.slow;
  };
  if (pull.ranks_last() && context_.runtime.traits.shows_progress) return std::nullopt;
  if (std::ranges::none_of(table_.running(), holds_slot)) return std::nullopt;
  if (Pull* cheapest = least_staged(shortage, pull)) {
    if (!bets_.may_displace(*cheapest)) return std::nullopt;
    if (cheapest->has_single_use_login()) return End{cheapest, PullResult::login_spent};
    return Stop{cheapest, PauseReason::displaced, true};
  }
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
    if (bets_.gives_way_for_nothing(other, entry)) {
      return Stop{&holder, PauseReason::preempted};
    }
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

// Its locks must not pass to a pull that would be paused in turn, nor to a far slower registry.
std::optional<Action> Walk::pause_for_link(const Ranked& entry) const {
  Pull& pull = *entry.pull;
  const auto is_far_slower = [&](const Pull* other) {
    return other->measured.layer_holder == pull.id &&
           2 * other->registry->path.capacity.stream_rate() <
               pull.registry->path.capacity.stream_rate();
  };
  for (const Ranked& other : behind_) {
    if (other.pull->measured.layer_holder == pull.id && !other.overdue() &&
        !load_.link_has_room(*other.pull) && bets_.may_pause(other, entry)) {
      return Stop{other.pull, PauseReason::layer};
    }
  }
  if (std::ranges::any_of(table_.running(), is_far_slower)) return std::nullopt;
  return Stop{&pull, PauseReason::link_full};
}

std::optional<Action> Walk::review(const Ranked& entry) const {
  Pull& pull = *entry.pull;
  if (exceeds_cap(pull)) return Stop{&pull, PauseReason::bandwidth_cap};
  const bool takes_bandwidth = pull.uses_link() && pull.download().streams() > 0;
  if (context_.tuning.rules.pause_for_link && takes_bandwidth &&
      (minds_link(pull) || crowds_other_tenant(entry)) && !load_.link_has_room(pull) &&
      bets_.worth_pausing_for(entry, ahead_)) {
    if (auto action = pause_for_link(entry)) return action;
  }
  if (pull.uses_link() && !pull.measured.awaits_permit &&
      bets_.worth_pausing_to_gain(entry, load_.wait_for_cores(pull))) {
    return Stop{&pull, PauseReason::cores_busy};
  }
  if (auto action = PermitPlan{estimates_, table_, load_, behind_}.secure_permits(entry))
    return action;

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
  return Walk{estimates, table, order, admissions_resume_at}.run();
}

}  // namespace pulld::scheduler
