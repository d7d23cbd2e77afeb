#include "stalls.hpp"

#include <algorithm>

#include "costs.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

// A cold cache or the runtime's mirror fallback can take this long to its first byte.
constexpr Duration first_byte_patience = 45s;
// The same for one layer, when the registry has already served others.
constexpr Duration later_layer_patience = 15s;
// Without progress data a stop may lose everything.
constexpr Duration blind_patience = 15min;

constexpr Duration wary_after_stall = 10s;
constexpr Duration reconnect_gap = 1s;

// So many new bytes show that a reconnect helped, and take back one doubling of patience.
constexpr Bytes good_run = 64 * mebibyte;

constexpr int lag_factor = 4;

// How long a resumed attempt may be silent before its first step.
Duration resume_allowance(const State& state, const Pull& pull) {
  if (pull.download.stepped_this_attempt()) return {};
  const double replay =
      pull.registry->range == RangeSupport::honoured ? 0 : replay_time(state, pull);
  const double sharing = static_cast<double>(std::max(1, pull.registry->streams)) /
                         std::max(1, pull.download.served_streams());
  return pull.registry->setup_time() + 2 * pull.download.first_byte_time() +
         lag_factor * pull.download.rehash_time() + from_seconds(1.5 * replay * sharing);
}

Duration reconnect_patience(const State& state, const Pull& pull) {
  const Download& download = pull.download;
  const bool mid_layer = std::ranges::any_of(
      download.layers(), [](const Layer& layer) { return layer.open && layer.offset > 0; });
  Duration patience = mid_layer                 ? step_aside_after
                      : download.ever_stepped() ? later_layer_patience
                                                : first_byte_patience;
  // Layers that have opened since its last step have shrunk its share.
  const double crowding = std::max(
      1.0, static_cast<double>(state.streams) / std::max(1, pull.health.streams_when_active));
  double step = to_seconds(download.step_time()) * (download.stepped_this_attempt() ? crowding : 1);
  if (const double fair = fair_stream_rate(state, *pull.registry); fair > 0) {
    step = std::max(step, step_bytes / fair);
  } else if (step == 0) {
    patience = first_byte_patience;
  }
  // Even on the slowest link a reconnect does no harm this late, and it flushes the bytes that
  // keep the progress timeout away.
  patience = std::max(patience, std::min(from_seconds(lag_factor * step), first_byte_patience));
  return doubled(patience, pull.restarts) + resume_allowance(state, pull);
}

// It is getting bytes a second time because it was stopped, which is no fault of its own.
bool catches_up(const State& state, const Pull& pull) {
  if (pull.download.lost_bytes() && !pull.suspect) return true;
  return pull.registry->replays() && pull.silence() < resume_allowance(state, pull);
}

void judge_lag(const State& state, Pull& pull) {
  Health& health = pull.health;
  // Its share shrinks as others start, which is no sign of life.
  if (health.lagging && health.active_at < state.now) return;
  const double fair = fair_stream_rate(state, *pull.registry);
  if (pull.download.rate_bound() * lag_factor >= fair * pull.download.served_streams()) {
    health.behind_since.reset();
    health.lagging = false;
    return;
  }
  // Its last rate may date from a smaller share, so it gets time for a few steps at the new one.
  const Duration grace = std::max<Duration>(300ms, from_seconds(3 * step_bytes / fair));
  health.behind_since = health.behind_since.value_or(state.now);
  health.lagging = state.now - *health.behind_since > grace + resume_allowance(state, pull);
}

void judge_slowness(const State& state, Pull& pull) {
  const double rate = pull.download.rate_bound();
  if (rate == 0 || !state.link.known()) return;
  const bool alone = pull.download.served_streams() == state.streams &&
                     pull.download.stepped_this_attempt() && state.now - pull.placed_at > 2s;
  if ((pull.health.lagging || alone) && rate * lag_factor < state.link.rate()) {
    pull.slowness = state.link.rate() / rate;
  } else if (pull.download.stepped_this_attempt() && !pull.health.behind_since) {
    pull.slowness = 1;
  }
}

// A lazy snapshotter fetches layers where pulld cannot see them.
bool fetches_unseen(const Pull& pull) {
  const Download& download = pull.download;
  return download.sized() && !download.only_unpacking() && !download.ever_opened_layer() &&
         !download.fetching_metadata_since() && pull.health.blocker == Blocker::none &&
         pull.silence() > 1s + 2 * pull.registry->setup_time();
}

bool looks_stalled(const State& state, const Pull& pull) {
  if (pull.silence() < step_aside_after || pull.download.only_unpacking()) return false;
  if (pull.download.served_streams() == 0) return true;
  if (fair_stream_rate(state, *pull.registry) > 0) return pull.health.lagging;
  // With nothing to compare it with, this may just be a slow link.
  return pull.silence() >=
         (pull.download.ever_stepped() ? 4 * pull.download.step_time() : later_layer_patience);
}

// The proof comes only with the first step, and by then the pull may have been paused again.
void suspect_range(const State& state, const Pull& pull) {
  const double fair = fair_stream_rate(state, *pull.registry);
  if (pull.registry->range != RangeSupport::unknown || pull.suspect || fair == 0 ||
      pull.download.stepped_this_attempt())
    return;
  const Duration usual = 2 * pull.download.first_byte_time() +
                         from_seconds(lag_factor * step_bytes / fair) +
                         2 * pull.registry->setup_time() + lag_factor * pull.download.rehash_time();
  if (pull.attempts > 1 && pull.download.partial_bytes() >= 8 * step_bytes &&
      pull.silence() > usual + 500ms)
    pull.registry->range = RangeSupport::doubted;
}

// With many layers on a slow link, the first step can be minutes away. Stopping one pull flushes
// its buffers and so shows the rate at once.
void sound_link(State& state) {
  constexpr int crowd = 6;
  if (state.link.known() || state.streams < crowd || state.now < state.sounded_at + 30s) return;
  Pull* largest = nullptr;
  for (Pull* pull : state.running) {
    if (pull->download.served_streams() == 0) continue;
    if (pull->download.ever_stepped()) return;
    if (pull->silence() < step_aside_after || !may_pause(state, *pull, Priority::normal)) continue;
    if (largest == nullptr || pull->work > largest->work) largest = pull;
  }
  if (largest == nullptr || largest->download.served_streams() == state.streams) return;
  state.sounded_at = state.now;
  state.pause(*largest, PauseReason::link_full, 500ms);
}

void grow_wary(State& state) {
  if (state.now >= state.wary_until) state.wary_since = state.now;
  state.wary_until = state.now + wary_after_stall;
}

void note_stall(State& state, Pull& pull) {
  pull.suspect = true;
  grow_wary(state);
  state.emit(pull, event::Stalled{pull.silence()});
}

// What its stop flushed may show that it was as fast as the link lets anything be.
void acquit(State& state, Pull& pull, const News& news) {
  if (!pull.suspect || !news.flushed_stream_rate ||
      *news.flushed_stream_rate * lag_factor < fair_stream_rate(state, *pull.registry))
    return;
  const Place place = pull.place;
  state.move(pull, Place::nowhere);
  pull.suspect = false;
  state.move(pull, place);
}

bool needs_reconnect(const State& state, const Pull& pull) {
  // Pulls that restart together ask for permits in an order that cannot be seen. A healthy one
  // could then wait behind a stuck one each time, and take the blame.
  if (state.permits.count() && state.now < state.reconnected_at + reconnect_gap) return false;
  return pull.silence() >= step_aside_after && !pull.download.only_unpacking() &&
         pull.silence() >= reconnect_patience(state, pull);
}

void restart(State& state, Pull& pull) {
  state.reconnected_at = state.now;
  if (!pull.suspect) note_stall(state, pull);
  ++pull.restarts;
  pull.downloaded_at_restart = pull.downloaded;
  state.pause(pull, PauseReason::reconnect);
}

}  // namespace

void assess(State& state, Pull& pull, const News& news, Duration elapsed) {
  if (news.progressed) {
    pull.unproductive = {};
    pull.retry = {};
    pull.runtime_losses = 0;
  }
  if (!pull.running()) return acquit(state, pull, news);
  if (pull.download.served_streams() > 0) pull.served_for += elapsed;
  if (pull.download.unpacking_for() > Duration{}) pull.unpacked_for += elapsed;
  Health& health = pull.health;
  if (news.active || health.blocker != Blocker::none) {
    health.active_at = state.now;
    health.streams_when_active = state.streams;
  }
  health.visible = !fetches_unseen(pull);
  if (!health.visible) return;
  if (!news.progressed && health.blocker == Blocker::none && !catches_up(state, pull))
    pull.unproductive += elapsed;

  suspect_range(state, pull);
  judge_lag(state, pull);
  judge_slowness(state, pull);
  if (pull.download.lost_bytes()) pull.downloaded_at_restart = pull.downloaded;
  if (pull.restarts > 0 && pull.downloaded - pull.downloaded_at_restart >= good_run) {
    --pull.restarts;
    pull.downloaded_at_restart = pull.downloaded;
  }
  if (!pull.suspect && looks_stalled(state, pull)) {
    note_stall(state, pull);
  } else if (pull.suspect && news.active && !health.behind_since) {
    pull.suspect = false;
    state.emit(pull, event::Recovered{});
  }
}

bool is_slow(const State& state, const Pull& pull) {
  const Duration threshold = state.policy.slow_threshold;
  const bool ran_long = state.now - pull.placed_at >= threshold;
  if (!pull.health.visible) return ran_long;
  if (pull.unpacking_since) return state.now - *pull.unpacking_since >= threshold;
  if (pull.health.blocker != Blocker::none) {
    return pull.suspect || state.now - pull.health.blocked_since >= threshold;
  }
  return pull.suspect || std::max(pull.silence(), pull.download.step_time()) >= step_aside_after ||
         (ran_long && pull.download.rate_bound() < crawl_rate);
}

bool may_displace(const State& state, const Pull& pull, Priority for_whom) {
  if (!pull.health.visible) {
    return state.now - pull.placed_at >= doubled(blind_patience, pull.restarts);
  }
  return is_slow(state, pull) && may_pause(state, pull, for_whom);
}

void evict(State& state, Pull& pull, PauseReason reason) {
  pull.suspect = true;
  if (!pull.health.visible) ++pull.restarts;
  // The rest keeps it from spending a token on each gap between healthy pulls.
  state.pause(pull, reason, doubled(1s, std::min(pull.evictions++, 4)));
}

void treat_stalls(State& state) {
  const Duration timeout = state.policy.progress_timeout;
  for (Pull* pull : std::vector{state.running}) {
    if (!pull->health.visible) {
      state.wake_at(pull->placed_at + state.policy.slow_threshold);
      state.wake_at(pull->placed_at + doubled(blind_patience, pull->restarts));
    } else if (timeout > Duration{} && pull->unproductive >= timeout) {
      state.finish(*pull, PullResult::no_progress);
      continue;
    } else if (needs_reconnect(state, *pull)) {
      restart(state, *pull);
      continue;
    }
    if (pull->place == Place::slot && state.aside < state.policy.max_slow &&
        is_slow(state, *pull)) {
      const bool unexplained = pull->health.lagging || !pull->registry->capacity.known();
      if (pull->health.visible && !pull->download.ever_stepped() && (unexplained || pull->suspect))
        grow_wary(state);
      state.move(*pull, Place::aside);
      state.emit(*pull, event::SteppedAside{});
    }
  }
  sound_link(state);
}

}  // namespace pulld::scheduler
