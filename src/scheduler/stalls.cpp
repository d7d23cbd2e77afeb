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
  const Duration step =
      std::max(download.step_time(), fair > 0 ? time_for(step_bytes, fair) : Duration{});
  const Duration steps = step > Duration{} ? scaled(step, tuning.lag_factor) : tuning.longest_step;
  Duration patience = std::max({tuning.silence, std::min(steps, tuning.longest_step),
                                estimates.setup(pull) + pull.measured.first_byte});
  if (pull.registry->path.resuming != Resuming::works && download.attempt_stepped()) {
    patience = std::max(patience, estimates.refetch_time(pull));
    if (!affords_bytes(estimates, pull)) patience = std::max(patience, tuning.risky_reconnect);
  }
  return patience + estimates.resume_time(pull);
}

bool needs_reconnect(const Estimates& estimates, const Table& table, const Pull& pull) {
  const Context& context = estimates.context();
  const Duration silence = pull.download().silence();
  if (!context.tuning.rules.reconnect || silence < context.tuning.silence) return false;
  // Pulls that restart together ask for permits in an order that cannot be seen.
  if (estimates.node().permits.count() &&
      context.now < table.last_stop() + context.tuning.reconnect_gap) {
    return false;
  }
  return is_within_a_layer(pull) &&
         silence >= doubled(patience(estimates, pull), pull.attempts.reconnects);
}

// The pull waits for a layer that a stalled one locks, and has not had its own try at it.
std::optional<Action> take_over_layer(const Estimates& estimates, const Table& table,
                                      const Pull& pull) {
  if (pull.measured.layer_holder == PullId{} || pull.verdict.stalled_itself) return std::nullopt;
  const auto found = std::ranges::find(table.running(), pull.measured.layer_holder, &Pull::id);
  if (found == table.running().end() || !(*found)->verdict.stalled_itself) return std::nullopt;
  const Pull& holder = **found;
  const bool pays = is_within_a_layer(holder)
                        ? holder.verdict.without_progress >= patience(estimates, holder)
                        : holder.registry != pull.registry || affords_time(estimates, holder);
  if (!pays || holder.verdict.phase == Phase::unpacking) return std::nullopt;
  return Stop{*found, PauseReason::layer, true};
}

// With many layers on a slow link, the first step can be minutes away. To stop one pull writes out
// its buffers, which shows the rate at once.
std::optional<Action> measure_by_stop(const Estimates& estimates, const Table& table) {
  const Tuning& tuning = estimates.tuning();
  const NodeModel& node = estimates.node();
  if (!tuning.rules.measure_by_stop || node.link.known() || node.streams < tuning.crowd ||
      estimates.context().now < table.last_stop() + tuning.longest_step) {
    return std::nullopt;
  }
  Pull* largest = nullptr;
  for (Pull* pull : table.running()) {
    const Download& download = pull->download();
    if (download.streams() == 0) continue;
    if (download.ever_stepped() || download.streams() == node.streams) return std::nullopt;
    if (download.silence() < tuning.silence || !affords_time(estimates, *pull)) continue;
    if (largest == nullptr || download.remaining() > largest->download().remaining())
      largest = pull;
  }
  if (largest == nullptr) return std::nullopt;
  return Stop{largest, PauseReason::link_full};
}

}  // namespace

std::optional<Wait> token_wait(Instant now, const Table& table, const Pull& pull) {
  const Instant registry = pull.registry->bucket.ready_at();
  if (registry > now) return Wait{WaitReason::registry_token, registry};
  const Instant node = table.bucket().ready_at();
  if (node > now) return Wait{WaitReason::node_token, node};
  return std::nullopt;
}

StallPlan plan_for_stalls(const Estimates& estimates, const Table& table) {
  const Context& context = estimates.context();
  const Duration timeout = context.policy.progress_timeout;
  StallPlan plan;
  for (Pull* pull : table.running()) {
    const Download& download = pull->download();
    const Verdict& verdict = pull->verdict;
    if (pull->callers.empty() && (verdict.phase != Phase::unpacking || !pull->observed())) {
      return {End{pull, PullResult::abandoned}};
    }
    // An unpack shows its progress only when its disk use has been measured.
    const bool timed_out = timeout > Duration{} && pull->observed() &&
                           verdict.without_progress - download.unpacking_unmeasured() >= timeout;
    // Less than a step does not show until the attempt ends.
    const bool may_hide_bytes = download.streams() > 0 && !pull->attempts.flushed_at_timeout;
    if (timed_out && !may_hide_bytes) return {End{pull, PullResult::no_progress}};

    if (timed_out || (pull->observed() && needs_reconnect(estimates, table, *pull))) {
      const auto wait = token_wait(context.now, table, *pull);
      if (!wait && context.runtime.reachable) return {Reconnect{pull, timed_out}};
      if (wait) plan.wake_at = std::min(plan.wake_at.value_or(wait->until), wait->until);
    }
    if (const auto action = take_over_layer(estimates, table, *pull)) return {action};
    if (verdict.slow && pull->place == Place::slot && table.overflow() < context.policy.max_slow) {
      return {Move{pull, Place::overflow}};
    }
  }
  plan.action = measure_by_stop(estimates, table);
  return plan;
}

}  // namespace pulld::scheduler
