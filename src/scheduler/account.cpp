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

// Each stream may have most of a step that does not show yet.
Bytes bytes_at_stake(const Pull& pull) {
  return pull.download().partial_bytes() + pull.download().streams() * step_bytes / 2;
}

}  // namespace

bool affords_time(const Estimates& estimates, const Pull& pull) {
  const Duration refetch =
      may_lose_partial_layers(pull) ? estimates.refetch_time(pull) : Duration{};
  return !estimates.tuning().rules.account ||
         estimates.restart_time(pull) + refetch <= time_left_to_lose(estimates, pull);
}

bool affords_bytes(const Estimates& estimates, const Pull& pull) {
  const Bytes worst = pull.account.lost_bytes + pull.account.bytes_at_risk + bytes_at_stake(pull);
  const double allowed =
      estimates.tuning().bytes_share * static_cast<double>(pull.download().total());
  return !estimates.tuning().rules.account || !may_lose_partial_layers(pull) ||
         static_cast<double>(worst) <= allowed;
}

bool is_overdue(const Estimates& estimates, const Pull& pull) {
  return estimates.tuning().rules.account &&
         time_left_to_lose(estimates, pull) < estimates.setup(pull) && pull.attempts.count > 0;
}

void charge_stop(const Estimates& estimates, Pull& pull) {
  pull.account.lost_time += estimates.restart_time(pull);
  // An attempt that fetched nothing has put nothing more at risk.
  if (pull.download().attempt_stepped() || pull.account.bytes_at_risk == 0) {
    pull.account.bytes_at_risk += bytes_at_stake(pull);
  }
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
