#include "bets.hpp"

#include <algorithm>

#include "account.hpp"
#include "permits.hpp"

namespace pulld::scheduler {
namespace {

// The kubelet asked for the other first. This pull has its permits only because it was fetched
// ahead, or because pulld paused the other, which can wait no longer.
bool jumped_line(const Pull& pull, const Ranked& other) {
  const bool was_fetched_ahead = pull.arrived_at < other.pull->arrived_at;
  return (was_fetched_ahead || other.overdue()) && arrived_before(*other.pull, pull) &&
         other.pull->measured.awaits_permit;
}

// Its time is nobody's, so only its bytes count.
bool gives_way_as_prefetch(const Ranked& running, const Ranked& other) {
  return running.pull->is_prefetch() && !other.pull->is_prefetch() && other.pull->shown.for_pod;
}

}  // namespace

bool Bets::is_owed_trial(const Pull& pull) const {
  const Tuning& tuning = estimates_.tuning();
  // Under shared permits a trial costs others their place in line, which only a real trickle
  // justifies.
  if (estimates_.node().permits.count() && estimates_.link_rate() >= tuning.lowest_stream_cap &&
      !(pull.measured.awaits_permit && pull.verdict.slow)) {
    return false;
  }
  return tuning.rules.trial &&
         (estimates_.crawls(pull.registry->path.capacity) ||
          estimates_.crawls(estimates_.node().link)) &&
         !pull.stalled() && !pull.measured.met_lock && pull.measured.streamed_for < tuning.trial;
}

bool Bets::can_stop(const Pull& pull) const {
  // A pull that restarted with all its bytes is unpacking, unless it hangs before that.
  const bool has_all_bytes = pull.download().sized() && pull.download().remaining() == 0;
  // After a resume has failed, another stop would only lead to the same failure.
  if (pull.attempts.blames_resuming && !pull.stalled()) return false;
  return pull.observed() && !pull.callers.empty() &&
         estimates_.context().runtime.traits.can_resume && pull.verdict.phase != Phase::unpacking &&
         (!has_all_bytes || pull.stalled()) && !is_owed_trial(pull);
}

// A new connection gets a moment to show that it has cured the stall.
bool Bets::is_on_second_try(const Pull& pull) const {
  return pull.stalled() && !pull.ranks_last() && !pull.download().attempt_stepped() &&
         pull.download().silence() < estimates_.setup(pull) + estimates_.tuning().trial;
}

// The pull that takes the layer over would ask for the rest of it, and fail.
bool Bets::leaves_layer_that_cannot_resume(const Pull& pull) const {
  const auto shares = [&](const Pull* other) {
    return other != &pull &&
           (other->registry->path.resuming == Resuming::fails || other->attempts.blames_resuming) &&
           std::ranges::any_of(pull.download().layers(), [&](const Layer& layer) {
             return layer.open && std::ranges::count(other->download().layers(), layer.digest,
                                                     &Layer::digest) > 0;
           });
  };
  return std::ranges::any_of(table_.running(), shares);
}

bool Bets::may_pause(const Ranked& running, const Ranked& for_whom) const {
  const Pull& pull = *running.pull;
  const bool within_account =
      (jumped_line(pull, for_whom) || (!running.overdue() && affords_time(estimates_, pull))) &&
      (table_.has_spare_requests() || !estimates_.tuning().rules.account);
  // To wait for another tenant's share is fair, however long it takes, but each turn has a length.
  const Duration ran = pull.ran_for + (estimates_.context().now - pull.placed_at);
  const bool for_other_tenant =
      running.flow != for_whom.flow &&
      pull.attempts.count <= estimates_.tuning().free_turns + ran / estimates_.tuning().quantum;
  return can_stop(pull) && affords_bytes(estimates_, pull) &&
         (for_other_tenant || within_account || gives_way_as_prefetch(running, for_whom)) &&
         !leaves_layer_that_cannot_resume(pull);
}

// A pull that waits for a permit loses only its place in line, and its tenant has another there.
bool Bets::gives_way_for_nothing(const Ranked& running, const Ranked& entry) const {
  const Tenant& tenant = running.flow->tenant;
  const auto is_sibling = [&](const Pull* other) {
    return other != running.pull && other->shown.tenant == tenant;
  };
  return running.pull->measured.awaits_permit && running.flow != entry.flow &&
         std::ranges::any_of(table_.running(), is_sibling) && may_pause(running, entry);
}

bool Bets::may_pause_for_trial(const Pull& pull, const Pull& for_whom) const {
  return is_owed_trial(for_whom) && can_stop(pull) && pull.download().streams() > 0 &&
         (affords_bytes(estimates_, pull) ||
          pull.download().silence() >= estimates_.tuning().risky_reconnect);
}

bool Bets::may_lose_staged(const Pull& pull, const Staging& staging) const {
  const Tuning& tuning = estimates_.tuning();
  // The stop fails it, and a cold cache may well take this long.
  const Duration stuck_for =
      pull.stalled() ? pull.download().silence() : pull.download().requesting_for();
  if (pull.has_single_use_login() && stuck_for < tuning.risky_reconnect) return false;
  if (pull.stalled()) {
    return pull.download().silence() >=
           std::clamp(staging.receiving_for(), tuning.silence, tuning.longest_grace);
  }
  // A second pull beside it tells a trickle from a slow link, if the operator allows one.
  const bool is_proven =
      estimates_.node().staged.fastest() >= tuning.proves_trickle * pull.download().rate();
  const bool is_cheap_test =
      estimates_.context().policy.max_slow == 0 && staging.seen().bytes <= step_bytes;
  return pull.verdict.health == Health::lagging && pull.verdict.slow &&
         (is_proven || is_cheap_test);
}

bool Bets::may_displace(const Pull& pull) const {
  const Context& context = estimates_.context();
  if (const auto& staging = pull.download().staging(); staging && pull.observed()) {
    return !pull.callers.empty() && may_lose_staged(pull, *staging);
  }
  if (!pull.observed() || !context.runtime.traits.can_resume) {
    return !pull.callers.empty() &&
           context.now - pull.placed_at >=
               doubled(context.tuning.blind_patience, pull.attempts.displacements);
  }
  return pull.verdict.slow && can_stop(pull) && !is_on_second_try(pull) &&
         (pull.stalled() || affords_bytes(estimates_, pull));
}

bool Bets::may_hold(const Pull& pull) const {
  return can_stop(pull) && affords_bytes(estimates_, pull) &&
         !leaves_layer_that_cannot_resume(pull);
}

bool Bets::may_take_permits_of(const Pull& pull, const Ranked& for_whom) const {
  const Tuning& tuning = estimates_.tuning();
  const Download& download = pull.download();
  const bool unmeasured_silence =
      !pull.registry->path.capacity.known() &&
      download.silence() >= std::max(tuning.silence, estimates_.node().link.known()
                                                         ? estimates_.longest_fair_step()
                                                         : Duration{});
  const bool idles = pull.verdict.health != Health::healthy || unmeasured_silence;
  if (!idles || !can_stop(pull) || is_on_second_try(pull)) return false;
  if (download.partial_bytes() > 0) {
    // If stalled pulls hold every permit, the bytes at risk weigh less than a node at a standstill.
    const auto is_not_stalled = [](const Pull* other) {
      return other->download().streams() > 0 && !other->stalled();
    };
    const bool standstill = pull.stalled() && !for_whom.pull->stalled() &&
                            for_whom.pull->measured.awaits_permit &&
                            std::ranges::none_of(table_.running(), is_not_stalled);
    return standstill || affords_bytes(estimates_, pull) || !download.attempt_stepped() ||
           download.silence() >= tuning.risky_reconnect;
  }
  // To wait for another tenant is fair, but each turn is longer, so that a cold cache gets through.
  if (for_whom.flow->tenant != pull.shown.tenant &&
      download.silence() >= doubled(tuning.silence, 2 * pull.attempts.displacements)) {
    return true;
  }
  // A cache may be filling, until the runtime's own time limit shows that the answer has begun.
  return affords_time(estimates_, pull) || jumped_line(pull, for_whom) ||
         download.silence() >= tuning.header_timeout + estimates_.setup(pull);
}

Duration Bets::pause_cost(const Pull& pull) const {
  Duration cost = estimates_.restart_time(pull);
  if (pull.registry->path.resuming == Resuming::fails) cost += estimates_.refetch_time(pull);
  for (const TokenBucket* bucket : {&table_.bucket(), &std::as_const(pull.registry->bucket)}) {
    const bool runs_out = bucket->ready_at() + bucket->interval() > estimates_.context().now;
    if (runs_out) cost += bucket->interval();
  }
  return cost;
}

// How many of the other's seconds one of this pull's is worth. A lower priority that ranks ahead
// has waited for its turn, so it counts as an equal.
double Bets::urgency(const Ranked& entry, const Ranked& over) const {
  const auto pods = [this](const Ranked& one) {
    const bool counts = estimates_.tuning().rules.weigh_by_pods;
    return counts ? one.pull->pods() : 1;
  };
  return std::max(1.0, entry.flow->weight / over.flow->weight) * pods(entry) / pods(over);
}

bool Bets::worth_swapping(const Ranked& running, const Ranked& waiting) const {
  if (!running.pull->download().sized() || !running.pull->observed()) return false;
  // Its first bytes show how long it will take.
  if (estimates_.node().link.samples_seen() < 2 &&
      running.pull->measured.streamed_for < estimates_.tuning().moment)
    return false;
  const Duration cost = pause_cost(*running.pull);
  if (running.needs < 2 * cost) return false;
  if (gives_way_as_prefetch(running, waiting)) return true;
  if (running.flow == waiting.flow && estimates_.context().policy.order == PullOrder::arrival) {
    return false;
  }
  if (waiting.spare < running.needs && waiting.spare < running.spare &&
      running.flow == waiting.flow)
    return true;
  return scaled(running.needs, urgency(waiting, running)) - waiting.needs >
         scaled(cost, estimates_.tuning().pause_margin);
}

// A wait for the first byte takes nothing from the link, and a stop would only put it off.
bool Bets::has_begun(const Pull& pull) const {
  const Download& download = pull.download();
  return download.ever_stepped() || download.partial_bytes() > 0 ||
         download.silence() >= estimates_.setup(pull) + estimates_.tuning().moment;
}

bool Bets::worth_pausing_for(const Ranked& running, std::span<const Ranked> ahead) const {
  if (!has_begun(*running.pull)) return false;
  // Each pause that had to be taken back makes the next one less likely to pay.
  const Duration cost =
      scaled(pause_cost(*running.pull),
             1 + estimates_.tuning().doubt_per_attempt * (running.pull->attempts.count - 1));
  if (running.needs < cost) return false;
  // Under shared permits it takes only its permits' part of the link.
  const auto permits = estimates_.node().permits.count();
  const double part =
      permits ? std::min(1.0, 1.0 * running.pull->download().streams() / *permits) : 1;
  Duration gain{};
  for (const Ranked& other : ahead) {
    if (!may_pause(running, other)) continue;
    gain += scaled(std::min(running.needs, other.needs), part * urgency(other, running));
    if (gain > scaled(cost, estimates_.tuning().link_pause_margin)) return true;
  }
  return false;
}

bool Bets::worth_pausing_to_gain(const Ranked& running, Duration gain) const {
  return gain > scaled(pause_cost(*running.pull), estimates_.tuning().pause_margin) &&
         has_begun(*running.pull) && may_pause(running, running);
}

}  // namespace pulld::scheduler
