#include "account.hpp"

#include <algorithm>

namespace pulld::scheduler {
namespace {

Duration time_left_to_lose(const Estimates& estimates, const Pull& pull) {
  const Tuning& tuning = estimates.tuning();
  const Duration own = time_for(pull.download().total(), estimates.path_rate(pull));
  return tuning.time_allowance + scaled(own, tuning.time_share) - pull.account.lost_time;
}

bool may_lose_partial_layers(const Pull& pull) {
  return pull.registry->path.resuming != Resuming::works;
}

// A stream that moves may have part of a step that does not show yet.
Bytes bytes_at_stake(const Pull& pull) {
  Bytes sum = pull.download().partial_bytes();
  for (const Layer& layer : pull.download().layers()) {
    sum += layer.streams() && !pull.stalled() ? std::min(layer.remaining(), step_bytes) / 3 : 0;
  }
  return sum;
}

}  // namespace

bool affords_time(const Estimates& estimates, const Pull& pull) {
  const Duration refetch =
      may_lose_partial_layers(pull) ? estimates.refetch_time(pull) : Duration{};
  return !estimates.tuning().rules.account ||
         estimates.restart_time(pull) + refetch <= time_left_to_lose(estimates, pull);
}

bool affords_bytes(const Estimates& estimates, const Pull& pull) {
  const Bytes buffered = pull.download().buffered_bytes();
  const bool may_lose = may_lose_partial_layers(pull);
  const Bytes worst = pull.account.lost_bytes + buffered +
                      (may_lose ? pull.account.bytes_at_risk + bytes_at_stake(pull) : 0);
  const Tuning& tuning = estimates.tuning();
  const auto total = static_cast<double>(pull.download().total());
  const bool wastes_parts =
      buffered > 0 && !pull.stalled() &&
      static_cast<double>(pull.account.lost_bytes + buffered) > tuning.buffered_share * total;
  return !tuning.rules.account || (!may_lose && buffered == 0) ||
         (!wastes_parts && static_cast<double>(worst) <= tuning.bytes_share * total);
}

bool is_owed_attempt(const Estimates& estimates, const Pull& pull) {
  const Duration held = estimates.context().now - pull.placed_at;
  return estimates.tuning().rules.account && (pull.stalled() || pull.awaits_first_byte()) &&
         pull.download().partial_bytes() == 0 && held >= time_left_to_lose(estimates, pull);
}

void charge_stop(const Estimates& estimates, Pull& pull) {
  pull.account.lost_time += estimates.restart_time(pull);
  pull.account.lost_bytes += pull.download().buffered_bytes();
  // An attempt that has shown nothing can have fetched only so much again.
  const double carried = to_seconds(pull.download().requesting_for()) * estimates.path_rate(pull);
  pull.account.bytes_at_risk += pull.download().attempt_stepped()
                                    ? bytes_at_stake(pull)
                                    : std::min(bytes_at_stake(pull), static_cast<Bytes>(carried));
}

void charge_catching_up(const Estimates& estimates, const Observation& seen) {
  Pull& pull = *seen.pull;
  if (!pull.running() || pull.verdict.blocked_by != BlockedBy::nothing) return;
  const Download& download = pull.download();
  // The stop has been charged for an ordinary restart already.
  const double fair = estimates.fair_stream_rate(pull);
  const bool late = fair > 0 && download.resumes() && !download.attempt_stepped() &&
                    download.silence() > estimates.setup(pull) + time_for(2 * step_bytes, fair);
  if (late || download.refetches()) pull.account.lost_time += seen.news.elapsed;
}

}  // namespace pulld::scheduler
