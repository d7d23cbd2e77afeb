#include "report.hpp"

#include <algorithm>

#include "costs.hpp"
#include "dispatch.hpp"
#include "stalls.hpp"

namespace pulld::scheduler {
namespace {

// Judged by the pull's own pace alone. Its rank waits for more evidence than a person needs.
bool is_silent(const Pull& pull) {
  // Bytes that it fetches a second time are no progress, but they are bytes.
  if (pull.download.stepped_this_attempt() && pull.silence() < step_aside_after) return false;
  return pull.unproductive >= step_aside_after &&
         (pull.suspect || pull.unproductive >= 4 * pull.download.step_time());
}

PullState state_of(const Pull& pull) {
  if (pull.place == Place::delay) return PullState::backing_off;
  if (!pull.running()) return pull.attempts == 0 ? PullState::queued : PullState::paused;
  if (!pull.health.visible) return PullState::downloading;
  if (pull.download.only_unpacking()) return PullState::unpacking;
  // Before its first bytes, it may only be on a slow link.
  const bool has_bytes = pull.download.remaining() < pull.download.total();
  const bool by_itself = has_bytes && pull.health.blocker == Blocker::none;
  if (is_silent(pull) && (pull.suspect || by_itself)) return PullState::stalled;
  return pull.download.layers().empty() ? PullState::resolving : PullState::downloading;
}

void explain_running(const Pull& pull, PullStatus& status) {
  if (!pull.health.visible) return;
  const bool moves =
      pull.download.stepped_this_attempt() && !pull.health.lagging && !is_silent(pull);
  status.bytes_per_second = moves ? pull.download.rate() : 0;
  if (status.bytes_per_second > 0 && pull.download.sized()) {
    status.time_left =
        from_seconds(static_cast<double>(pull.download.remaining()) / status.bytes_per_second);
  }
  if (pull.health.blocker == Blocker::shared_layer) {
    status.reason = WaitReason::shared_layer;
  } else if (pull.health.blocker == Blocker::permit) {
    status.reason = WaitReason::download_permit;
  } else if (is_silent(pull) && status.state != PullState::unpacking) {
    status.reason = WaitReason::no_bytes;
    status.wait = pull.unproductive;
  }
}

void explain_waiting(const State& state, const Pull& pull, Instant now, PullStatus& status) {
  Gate closed = gate(state, pull);
  const WaitReason shortage = slot_shortage(state, pull);
  const bool passing = closed.reason == WaitReason::none ||
                       closed.reason == WaitReason::node_token ||
                       closed.reason == WaitReason::registry_token;
  if (pull.place == Place::delay && (passing || (closed.reason == WaitReason::registry_cooldown &&
                                                 pull.not_before > closed.opens_at))) {
    closed = {WaitReason::retry, pull.not_before};
  } else if (passing && shortage != WaitReason::none) {
    closed = {shortage, {}};
  } else if (closed.reason == WaitReason::none) {
    closed = {pull.awaits_cores ? WaitReason::cores_busy : WaitReason::pulls_ahead, {}};
  }
  status.reason = closed.reason;
  status.wait = std::max(closed.opens_at, now) - now;
}

PullStatus describe(const State& state, const Pull& pull, Instant now) {
  PullStatus status{.pull = pull.id,
                    .image = pull.image,
                    .registry = pull.registry_host,
                    .priority = pull.lead.priority,
                    .state = state_of(pull),
                    .aside = pull.place == Place::aside,
                    .attempts = pull.attempts,
                    .age = now - pull.arrived_at};
  for (const auto& [id, caller] : pull.callers) {
    status.waiters.push_back({id, caller.pod_namespace, caller.pod_name});
  }
  status.done = std::max<Bytes>(0, pull.download.total() - pull.download.remaining());
  if (pull.download.sized()) status.total = pull.download.total();
  if (pull.running()) {
    explain_running(pull, status);
  } else {
    explain_waiting(state, pull, now, status);
  }
  return status;
}

}  // namespace

std::vector<PullStatus> report_pulls(State& state, Instant now) {
  std::vector<Pull*> pulls;
  pulls.reserve(state.pulls.size());
  for (auto& [id, pull] : state.pulls) pulls.push_back(&pull);
  auto order = state.ranking.sort(pulls, ranking_context(state), state.turn);
  std::stable_partition(order.begin(), order.end(),
                        [](const Ranking::Ranked& entry) { return entry.pull->running(); });

  std::vector<PullStatus> statuses;
  int ahead = 0;
  for (const auto& [rank, pull] : order) {
    statuses.push_back(describe(state, *pull, now));
    if (!pull->running()) statuses.back().ahead = ahead;
    if (pull->place == Place::slot || pull->place == Place::queue ||
        (pull->place == Place::aside && !pull->suspect)) {
      ++ahead;
    }
  }
  return statuses;
}

Summary report_summary(const State& state, Instant now) {
  Summary summary{.callers = state.by_caller.size(),
                  .aside = static_cast<std::size_t>(state.aside),
                  .link_bytes_per_second = state.link.rate(),
                  .io_pressure = state.io_pressure};
  if (state.admissions_resume_at > now) {
    summary.admissions_paused_for = state.admissions_resume_at - now;
  }
  for (const auto& [id, pull] : state.pulls) {
    ++summary.pulls.at(static_cast<std::size_t>(state_of(pull)));
    summary.longest_silence = std::max(summary.longest_silence, pull.unproductive);
    if (!pull.running())
      summary.longest_wait = std::max(summary.longest_wait, now - pull.placed_at);
  }
  return summary;
}

}  // namespace pulld::scheduler
