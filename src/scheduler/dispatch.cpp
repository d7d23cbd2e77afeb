#include "dispatch.hpp"

#include <algorithm>
#include <tuple>

#include "costs.hpp"
#include "link_load.hpp"
#include "stalls.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr int slots_under_io_pressure = 2;

constexpr Duration starved_after = 5min;
constexpr Duration first_turn = 15s;

// Ranks decide everything else, so this alone keeps the last in line from starving.
void grant_turn(State& state) {
  const Pull* holder = state.find(state.turn);
  if (holder != nullptr && holder->place == Place::queue &&
      gate(state, *holder).reason != WaitReason::admissions_paused) {
    return;
  }
  state.turn = {};
  const Pull* oldest = state.ranking.longest_unserved();
  if (oldest != nullptr && state.now >= state.next_turn_at &&
      state.now - oldest->served_at >= starved_after) {
    state.turn = oldest->id;
  }
}

void begin_turn(State& state, Pull& pull) {
  // A pull that may be stuck could hold containerd's permits for all of a longer turn.
  const Duration length = doubled(first_turn, pull.suspect ? std::min(pull.turns, 2) : pull.turns);
  ++pull.turns;
  pull.served_at = state.now;
  pull.turn_ends_at = state.now + length;
  state.next_turn_at = state.now + 4 * length;
  state.turn = {};
}

// One walk down the ranking, which ends at the first change it makes.
class Pass {
 public:
  explicit Pass(State& state);
  bool run();

 private:
  bool try_start(Pull& pull);
  bool try_rejoin(Pull& pull);
  bool try_unblock(Pull& pull);
  bool try_free_permit(const Pull& pull);
  bool try_shed(Pull& pull);
  bool try_spare_cores(Pull& pull);
  [[nodiscard]] double earliness(const Pull& pull) const;
  bool make_room(const Pull& pull, WaitReason shortage);
  [[nodiscard]] Pull* slow_victim(const Pull& pull, WaitReason shortage) const;
  [[nodiscard]] Pull* outranked_victim(const Pull& pull, WaitReason shortage) const;

  State& state_;
  // A fixed limit is the operator's to fill, but pulls beside the pool must not crowd the link.
  bool minds_link_;
  std::vector<Ranking::Ranked> order_;
  std::vector<Pull*> behind_;  // The running pulls further down, the last ranked first.
  LinkLoad load_;
  std::vector<const Pull*> unpackers_;  // Healthy running pulls passed so far.
  bool cores_taken_ = false;
  std::vector<const Pull*> ahead_;  // Healthy pulls with bytes to fetch, running or not.
};

Pass::Pass(State& state)
    : state_{state},
      minds_link_{state.runtime.traits.shows_progress &&
                  (state.policy.adaptive || state.aside > 0)},
      load_{state} {
  const auto context = ranking_context(state);
  auto pulls = state.ranking.shortlist(context.newest_first);
  Pull* starved = state.find(state.turn);
  if (starved != nullptr && std::ranges::find(pulls, starved) == pulls.end()) {
    pulls.push_back(starved);
  }
  pulls.insert(pulls.end(), state.running.begin(), state.running.end());
  order_ = state.ranking.sort(pulls, context, state.turn);
  for (auto entry = order_.rbegin(); entry != order_.rend(); ++entry) {
    if (entry->pull->running()) behind_.push_back(entry->pull);
  }
}

bool Pass::run() {
  for (const auto& entry : order_) {
    Pull& pull = *entry.pull;
    if (pull.running()) {
      behind_.pop_back();
      if (try_shed(pull) || try_spare_cores(pull) || try_unblock(pull) || try_rejoin(pull))
        return true;
      load_.add(pull);
    } else if (try_start(pull)) {
      return true;
    }
    const bool gains = pull.running() ? !pull.health.lagging && pull.health.blocker == Blocker::none
                                      : !state_.permits.count();
    if (!gains || pull.suspect) continue;
    if (pull.download.remaining() > 0) ahead_.push_back(&pull);
    if (pull.running() && pull.health.visible) unpackers_.push_back(&pull);
  }
  return false;
}

bool Pass::try_start(Pull& pull) {
  const bool has_turn = pull.id == state_.turn;
  const bool minds_link = minds_link_ || (state_.permits.count() && pull.download.sized());
  // A pull of unknown size has a slot due to it in the fixed modes, whatever the link seems to be.
  const bool probes =
      is_owed_trial(pull) ||
      (state_.policy.adaptive ? worth_probing(state_, pull, ahead_) : pull.attempts == 0);
  // A suspect most likely takes nothing from the link, and it must get its chance to recover.
  const bool retries = pull.suspect && !state_.permits.count() && pull.download.ever_stepped();
  pull.awaits_cores = false;
  if (minds_link && !has_turn && !probes && !retries && !load_.has_room(pull)) return false;
  // Else a longer download, being less early, would jump the line.
  cores_taken_ |= earliness(pull) > 0;
  pull.awaits_cores = cores_taken_ && pull.download.sized() && !has_turn && !retries;
  if (pull.awaits_cores) return false;

  const bool beside =
      pull.suspect && state_.runtime.traits.shows_progress && state_.aside < state_.policy.max_slow;
  const WaitReason shortage = beside ? WaitReason::none : slot_shortage(state_, pull);
  const Gate closed = gate(state_, pull);
  if (closed.reason != WaitReason::none) {
    state_.wake_at(closed.opens_at);
    const bool for_token =
        closed.reason == WaitReason::node_token || closed.reason == WaitReason::registry_token;
    if (for_token && shortage == WaitReason::none && !pull.token_wanted_at) {
      pull.token_wanted_at = state_.now;
    }
    return false;
  }
  if (shortage != WaitReason::none) {
    if (!make_room(pull, shortage)) return false;
    if (slot_shortage(state_, pull) != WaitReason::none) return true;
  }
  state_.start(pull, beside ? Place::aside : Place::slot);
  if (pull.attempts > 1) pull.verdict = load_.verdict(pull);
  if (has_turn) begin_turn(state_, pull);
  return true;
}

bool Pass::make_room(const Pull& pull, WaitReason shortage) {
  if (Pull* slow = slow_victim(pull, shortage)) {
    evict(state_, *slow, PauseReason::displaced);
    treat_stalls(state_);  // A slow slot holder moves into the place that came free.
    return true;
  }
  Pull* victim = outranked_victim(pull, shortage);
  if (victim != nullptr) state_.pause(*victim, PauseReason::preempted);
  return victim != nullptr;
}

bool frees_slot_for(const Pull& holder, const Pull& pull, WaitReason shortage) {
  return holder.place == Place::slot &&
         (shortage != WaitReason::registry_limit || holder.registry == pull.registry);
}

// Applies when a slow pull keeps its slot only because every place beside the pool is taken.
Pull* Pass::slow_victim(const Pull& pull, WaitReason shortage) const {
  const auto squats = [&](const Pull* holder) {
    return frees_slot_for(*holder, pull, shortage) && is_slow(state_, *holder);
  };
  if (pull.suspect && state_.runtime.traits.shows_progress && pull.id != state_.turn)
    return nullptr;
  if (std::ranges::none_of(state_.running, squats)) return nullptr;
  // Of those still waiting for a first byte, the oldest are the nearest to getting it.
  const auto expendable = [](const Pull& slow) {
    return std::tuple{slow.suspect, slow.suspect && slow.download.ever_stepped(), slow.placed_at};
  };
  Pull* victim = nullptr;
  for (Pull* slow : state_.running) {
    if (slow->place != Place::aside && !squats(slow)) continue;
    if (!may_displace(state_, *slow, pull.lead.priority)) continue;
    if (victim == nullptr || expendable(*slow) > expendable(*victim)) victim = slow;
  }
  return victim;
}

Pull* Pass::outranked_victim(const Pull& pull, WaitReason shortage) const {
  if (pull.id == state_.turn || pull.suspect) return nullptr;
  for (Pull* behind : behind_) {
    Pull& holder = *behind;
    if (!frees_slot_for(holder, pull, shortage)) continue;
    // It will step aside in a moment, and a stop would waste its wait for a first byte.
    const bool silent = holder.silence() > 500ms &&
                        (holder.health.lagging || !holder.download.stepped_this_attempt());
    if (!silent && worth_swapping(state_, holder, pull)) return &holder;
  }
  return nullptr;
}

// A pull beside the pool that has picked up speed competes for a slot again.
bool Pass::try_rejoin(Pull& pull) {
  if (pull.place != Place::aside || is_slow(state_, pull) || pull.unpacking_since) return false;
  const WaitReason shortage = slot_shortage(state_, pull);
  if (shortage == WaitReason::none) {
    state_.move(pull, Place::slot);
    return true;
  }
  if (Pull* victim = outranked_victim(pull, shortage)) {
    state_.pause(*victim, PauseReason::preempted);
    return true;
  }
  if (pull.download.stepped_this_attempt() && worth_shedding(state_, pull, ahead_)) {
    state_.pause(pull, PauseReason::preempted);
    return true;
  }
  return false;
}

bool Pass::try_unblock(Pull& pull) {
  if (pull.suspect) return false;
  if (pull.health.blocker == Blocker::permit) return try_free_permit(pull);
  if (pull.health.blocker != Blocker::shared_layer) return false;
  Pull* holder = state_.find(pull.health.layer_holder);
  if (holder == nullptr || !holder->running() || !may_pause(state_, *holder, pull.lead.priority)) {
    return false;
  }
  // Taking over a layer whose first byte is on its way would only start that wait again, unless
  // this pull has had its own first bytes quickly.
  const bool served_promptly =
      pull.download.ever_stepped() && pull.download.first_byte_time() < step_aside_after;
  if (holder->suspect && (holder->download.ever_stepped() || served_promptly)) {
    evict(state_, *holder, PauseReason::layer);
    return true;
  }
  if (holder->lead.priority <= pull.lead.priority || !worth_swapping(state_, *holder, pull)) {
    return false;
  }
  state_.pause(*holder, PauseReason::layer, 1s);  // Time for the other to take the lock.
  return true;
}

bool Pass::try_free_permit(const Pull& pull) {
  if (state_.now - pull.health.blocked_since < pull.registry->setup_time() / 2) return false;
  // Permits that come free would go to those ahead of it anyway.
  if (!load_.has_room(pull)) return false;
  const auto asked_at = first_request(pull);
  for (Pull* behind : behind_) {
    Pull& other = *behind;
    if (other.download.open_streams() == 0) continue;
    if (other.download.served_streams() == 0 && first_request(other) > asked_at) continue;
    const bool unexplained =
        !other.registry->capacity.known() && other.silence() >= step_aside_after;
    if ((other.suspect || other.health.lagging || unexplained) &&
        may_pause(state_, other, pull.lead.priority)) {
      evict(state_, other, PauseReason::permits);
      return true;
    }
    if (worth_swapping(state_, other, pull)) {
      state_.pause(other, PauseReason::permits);
      return true;
    }
  }
  return false;
}

bool Pass::try_shed(Pull& pull) {
  const bool takes_bandwidth = pull.download.served_streams() > 0 && !pull.health.lagging &&
                               (!pull.suspect || !pull.download.ever_stepped());
  if (!minds_link_ || !takes_bandwidth || load_.has_room(pull)) return false;
  if (!worth_shedding(state_, pull, ahead_)) return false;
  state_.pause(pull, PauseReason::link_full);
  pull.verdict = load_.verdict(pull);
  return true;
}

double Pass::earliness(const Pull& pull) const {
  return state_.policy.adaptive ? state_.cores.earliness(state_, pull, unpackers_) : 0;
}

bool Pass::try_spare_cores(Pull& pull) {
  if (pull.suspect || pull.health.blocker != Blocker::none) return false;
  if (!worth_pausing_for(state_, pull, earliness(pull))) return false;
  state_.pause(pull, PauseReason::cores_busy);
  return true;
}

}  // namespace

Gate gate(const State& state, const Pull& pull) {
  if (!state.runtime.reachable) return {WaitReason::runtime_away, {}};
  const std::initializer_list<Gate> gates{
      {WaitReason::admissions_paused, pull.attempts == 0 ? state.admissions_resume_at : Instant{}},
      {WaitReason::registry_cooldown, pull.registry->cooldown.until()},
      {WaitReason::registry_token, pull.registry->bucket.ready_at()},
      {WaitReason::node_token, state.bucket.ready_at()}};
  for (const Gate& next : gates) {
    if (next.opens_at > state.now) return next;
  }
  return {};
}

WaitReason slot_shortage(const State& state, const Pull& pull) {
  const auto full = [](int used, std::optional<int> limit) { return limit && used >= *limit; };
  if (full(pull.registry->slots, pull.registry->max_parallel)) return WaitReason::registry_limit;
  if (full(state.slots, state.policy.max_parallel)) return WaitReason::pulls_ahead;
  if (state.io_pressure && pull.lead.priority != Priority::critical &&
      state.slots >= slots_under_io_pressure) {
    return WaitReason::io_pressure;
  }
  return WaitReason::none;
}

void dispatch(State& state) {
  // Estimates shift with each change, so a bound is what rules out going round in circles.
  for (std::size_t changes = 2 * state.pulls.size() + 8; changes > 0; --changes) {
    grant_turn(state);
    if (!Pass{state}.run()) return;
  }
  state.wake_at(state.now + 50ms);
}

}  // namespace pulld::scheduler
