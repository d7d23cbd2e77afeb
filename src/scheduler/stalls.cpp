#include "stalls.hpp"

#include <algorithm>

#include "account.hpp"

namespace pulld::scheduler {
namespace {

// A pull that has shown nothing may be waiting for a cache to fill, which a restart would undo.
bool is_within_a_layer(const Pull& pull) {
  return std::ranges::any_of(pull.download().layers(), [](const Layer& layer) {
    return layer.streams() && layer.offset > 0;
  });
}

// The silence after which a connection counts as dead. It is at least what a new one would cost,
// so that a wrong guess at most doubles the delay.
Duration patience(const Estimates& estimates, const Pull& pull) {
  const Tuning& tuning = estimates.tuning();
  const Download& download = pull.download();
  const double fair = estimates.fair_stream_rate(pull);
  const Duration fair_step = fair > 0 ? time_for(step_bytes, fair) : tuning.longest_step;
  Duration patience = std::max({tuning.silence, scaled(download.step_time(), tuning.lag_factor),
                                std::min(scaled(fair_step, tuning.lag_factor), tuning.longest_step),
                                estimates.setup(pull) + pull.measured.first_byte});
  if (pull.registry->path.resuming != Resuming::works) {
    patience = std::max(patience, estimates.refetch_time(pull));
  }
  if (!affords_bytes(estimates, pull)) {
    // containerd reopens a broken download by itself, and may be skipping to its offset.
    patience = std::max({patience, tuning.risky_reconnect,
                         scaled(estimates.refetch_time(pull), tuning.lag_factor)});
    if (pull.attempts.fruitless_stops > 0) patience = std::max(patience, tuning.blind_patience);
  }
  return patience + estimates.resume_time(pull);
}

// A new connection starts from zero here, so it has to wait as long as the bytes so far took.
bool has_dead_connection(const Context& context, const Pull& pull, const Staging& staging) {
  const Tuning& tuning = context.tuning;
  if (staging.seen().streams == 0) return false;
  Duration patience =
      std::max(staging.seen().single_use_login ? tuning.risky_reconnect : tuning.silence,
               staging.receiving_for());
  // The timeout would lose the bytes too.
  if (context.policy.progress_timeout > Duration{}) {
    patience = std::min(patience, context.policy.progress_timeout / 2);
  }
  return pull.download().silence() >=
         doubled(patience, tuning.fruitless_doublings * pull.attempts.fruitless_stops);
}

bool needs_reconnect(const Estimates& estimates, const Table& table, const Pull& pull) {
  const Context& context = estimates.context();
  const Duration silence = pull.download().silence();
  if (!context.tuning.rules.reconnect || silence < context.tuning.silence) return false;
  if (const auto& staging = pull.download().staging()) {
    return has_dead_connection(context, pull, *staging);
  }
  // Pulls that restart together ask for permits in an order that cannot be seen.
  if (estimates.node().permits.count() &&
      context.now < table.last_reconnect() + context.tuning.reconnect_gap) {
    return false;
  }
  // Other layers have come, so one cheap stop may show that this one has begun too.
  const bool worth_a_look = pull.download().attempt_stepped() && pull.download().streams() > 0 &&
                            !pull.measured.flushed_nothing && affords_time(estimates, pull);
  return (is_within_a_layer(pull) || worth_a_look) &&
         silence >= doubled(patience(estimates, pull), pull.attempts.reconnects);
}

// The pull waits for a layer that a stalled one locks, and is due its own try at it.
std::optional<Action> take_over_layer(const Estimates& estimates, const Table& table,
                                      const Pull& pull) {
  if (pull.measured.layer_holder == PullId{}) return std::nullopt;
  const auto found = std::ranges::find(table.running(), pull.measured.layer_holder, &Pull::id);
  if (found == table.running().end() || !(*found)->verdict.stalled_itself) return std::nullopt;
  const Pull& holder = **found;
  if (pull.is_prefetch() && !holder.is_prefetch()) return std::nullopt;
  // Its last try may have been too short for a cold cache, so it gets more, ever more rarely.
  const Duration next_try =
      doubled(estimates.tuning().risky_reconnect, pull.attempts.fruitless_stops - 1);
  if (pull.verdict.stalled_itself &&
      (!is_within_a_layer(holder) || holder.download().silence() < next_try)) {
    return std::nullopt;
  }
  // A holder that has had a new connection already gives way at once.
  const Duration wait =
      holder.attempts.fruitless_stops == 0 ? patience(estimates, holder) : Duration{};
  const bool pays = is_within_a_layer(holder)
                        ? holder.download().silence() >= wait
                        : holder.registry != pull.registry || affords_time(estimates, holder);
  if (!pays || holder.image == pull.image || holder.verdict.phase == Phase::unpacking)
    return std::nullopt;
  return Stop{*found, PauseReason::layer, true};
}

// A layer holds its permit to unpack while it waits for its bytes. Stalled pulls can so hold them
// all, and then no other pull begins or unpacks a layer.
std::optional<Action> free_unpack_permits(const Estimates& estimates, const Table& table) {
  const Context& context = estimates.context();
  if (context.runtime.traits.unpack_permits == 0) return std::nullopt;
  long held = 0;
  Pull* holder = nullptr;
  bool one_waits = false;
  for (Pull* pull : table.running()) {
    const Download& download = pull->download();
    if (!pull->stalled() || download.open_layers() == 0) {
      one_waits |= download.sized() && !pull->ranks_last() && !pull->is_prefetch() &&
                   download.streams() == 0 && pull->measured.layer_holder == PullId{} &&
                   download.silence() >= context.tuning.lag_grace;
      continue;
    }
    held += download.open_layers();
    const bool has_had_its_try =
        download.silence() >= estimates.setup(*pull) + context.tuning.trial;
    if (has_had_its_try && !pull->callers.empty() &&
        (holder == nullptr || download.partial_bytes() < holder->download().partial_bytes())) {
      holder = pull;
    }
  }
  if (!one_waits || holder == nullptr || held < context.runtime.traits.unpack_permits) {
    return std::nullopt;
  }
  return Stop{holder, PauseReason::permits, true};
}

// With many layers on a slow link, the first step can be minutes away. To stop one pull writes out
// its buffers, which shows the rate at once.
std::optional<Action> measure_by_stop(const Estimates& estimates, const Table& table) {
  const Tuning& tuning = estimates.tuning();
  const NodeModel& node = estimates.node();
  const bool matters = estimates.context().policy.adaptive || table.overflow() > 0;
  if (!tuning.rules.measure_by_stop || !matters || node.link.known() || table.awaits_flush()) {
    return std::nullopt;
  }
  Pull* largest = nullptr;
  for (Pull* pull : table.running()) {
    const Download& download = pull->download();
    if (download.streams() == 0) continue;
    // A stop that showed nothing is not repeated.
    if (download.streams() == node.streams || pull->measured.flushed_nothing) return std::nullopt;
    // The rate means most if the number of streams has been steady.
    const auto tells = [&](const Layer& layer) {
      const Duration silent = estimates.context().now - layer.since;
      return layer.streams() && layer.steps == 0 &&
             silent >= tuning.trial + estimates.setup(*pull) &&
             (silent >= tuning.silence ||
              layer.share * node.streams <= scaled(silent, tuning.steady_streams));
    };
    if (std::ranges::none_of(download.layers(), tells) || !affords_time(estimates, *pull) ||
        !affords_bytes(estimates, *pull)) {
      continue;
    }
    if (largest == nullptr || download.remaining() > largest->download().remaining())
      largest = pull;
  }
  if (largest == nullptr) return std::nullopt;
  return Stop{largest, PauseReason::link_full};
}

// A caller that joined late needs another attempt, for the tag. Where that takes long, it has to
// run beside this one, as it would without pulld.
std::optional<Action> serve_late_callers(const Estimates& estimates, const Table& table,
                                         Pull& pull) {
  const Context& context = estimates.context();
  const Download& download = pull.download();
  const std::uint64_t covered = pull.attempts.callers_before;
  if (std::all_of(pull.callers.upper_bound(covered), pull.callers.end(),
                  [](const auto& late) { return late.second->tenant.prefetch; })) {
    return std::nullopt;
  }
  const Duration setup =
      download.ever_opened_layer() ? estimates.setup(pull) : download.requesting_for();
  if (pull.observed() ? setup < context.tuning.silence : !pull.verdict.slow) return std::nullopt;
  if (pull.callers.begin()->first > covered) {
    // Its own callers have left, so it is of use only for what it has fetched.
    const bool has_nothing = pull.observed() && !download.sized() && download.staged_bytes() == 0;
    return has_nothing ? std::optional<Action>{End{&pull, PullResult::abandoned}} : std::nullopt;
  }
  const auto limit = context.policy.max_parallel;
  return !limit || table.slots() < *limit ? std::optional<Action>{Split{&pull}} : std::nullopt;
}

}  // namespace

std::optional<Wait> token_wait(Instant now, const Table& table, const Pull& pull) {
  const auto ready_at = [&pull](const TokenBucket& bucket) {
    return pull.is_prefetch() ? bucket.half_full_at() : bucket.ready_at();
  };
  const Instant registry = ready_at(pull.registry->bucket);
  if (registry > now) return Wait{WaitReason::registry_token, registry};
  const Instant node = ready_at(table.bucket());
  if (node > now) return Wait{WaitReason::node_token, node};
  return std::nullopt;
}

StallPlan plan_for_stalls(const Estimates& estimates, const Table& table) {
  const Context& context = estimates.context();
  const Duration timeout = context.policy.progress_timeout;
  // Another pull's try at a layer is as good as a reconnect, and may be better.
  for (const Pull* pull : table.running()) {
    if (const auto action = take_over_layer(estimates, table, *pull)) return {action};
  }
  if (const auto action = free_unpack_permits(estimates, table)) return {action};
  StallPlan plan;
  for (Pull* pull : table.running()) {
    const Download& download = pull->download();
    const Verdict& verdict = pull->verdict;
    if (pull->callers.empty() && (verdict.phase != Phase::unpacking || !pull->observed())) {
      return {End{pull, PullResult::abandoned}};
    }
    // Without progress data no timeout would end it, and it may be stuck.
    if (pull->is_prefetch() && !pull->observed() && verdict.slow) {
      return {End{pull, PullResult::abandoned}};
    }
    // An unpack shows its progress only when its disk use has been measured.
    // A pull behind another's layer is owed its own try first, as its registry may be another.
    const bool is_owed_try = verdict.waited_for_layer && !verdict.stalled_itself;
    const bool timed_out = timeout > Duration{} && pull->observed() && !is_owed_try &&
                           verdict.without_progress - download.unpacking_unmeasured() >= timeout;
    // Less than a step does not show until the attempt ends.
    const bool may_hide_bytes = download.streams() > 0 && !pull->attempts.flushed_at_timeout;
    if (timed_out && !may_hide_bytes) return {End{pull, PullResult::no_progress}};

    if (verdict.slow && pull->place == Place::slot && table.overflow() < context.policy.max_slow) {
      return {Move{pull, Place::overflow}};
    }
    if (timed_out || (pull->observed() && needs_reconnect(estimates, table, *pull))) {
      if (pull->has_single_use_login()) return {End{pull, PullResult::login_spent}};
      const auto wait = token_wait(context.now, table, *pull);
      if (!wait && context.runtime.reachable) return {Reconnect{pull, timed_out}};
      if (wait) plan.wake_at = std::min(plan.wake_at.value_or(wait->until), wait->until);
    }
    if (const auto action = serve_late_callers(estimates, table, *pull)) return {action};
  }
  plan.action = measure_by_stop(estimates, table);
  return plan;
}

}  // namespace pulld::scheduler
