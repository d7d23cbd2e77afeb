#include "report.hpp"

#include <algorithm>

namespace pulld::scheduler {
namespace {

PullState state_of(const Pull& pull) {
  if (pull.place == Place::backoff) return PullState::backing_off;
  if (!pull.running()) return pull.attempts.count == 0 ? PullState::queued : PullState::paused;
  if (!pull.observed()) return PullState::downloading;
  if (pull.verdict.phase == Phase::unpacking) return PullState::unpacking;
  if (pull.stalled()) return PullState::stalled;
  return pull.verdict.phase == Phase::resolving ? PullState::resolving : PullState::downloading;
}

void explain_running(const Context& context, const Pull& pull, PullStatus& status) {
  const Download& download = pull.download();
  if (pull.uses_link() && download.attempt_stepped()) status.bytes_per_second = download.rate();
  if (status.bytes_per_second > 0 && download.sized()) {
    status.time_left = time_for(download.remaining(), status.bytes_per_second);
  }
  if (pull.verdict.blocked_by == BlockedBy::layer) {
    status.reason = WaitReason::shared_layer;
  } else if (pull.verdict.blocked_by == BlockedBy::permit) {
    status.reason = WaitReason::download_permit;
  } else if (pull.stalled() ||
             (pull.observed() && pull.verdict.phase != Phase::unpacking &&
              !download.ever_stepped() && download.silence() >= context.tuning.silence)) {
    status.reason = WaitReason::no_bytes;
    status.wait = std::max(pull.verdict.without_progress, download.silence());
  }
}

PullStatus describe(const Context& context, const Pull& pull) {
  const Download& download = pull.download();
  PullStatus status{
      .pull = pull.id,
      .image = pull.image,
      .registry = pull.registry->host,
      .priority = pull.priority(),
      .state = state_of(pull),
      .without_slot = pull.place == Place::overflow,
      .attempts = pull.attempts.count,
      .age = context.now - pull.arrived_at,
      .done = std::max(download.staged_bytes(), download.total() - download.remaining()),
      .prefetch = pull.is_prefetch()};
  for (const auto& [sequence, caller] : pull.callers) {
    status.waiters.push_back({caller->id, caller->tenant.pod_namespace, caller->pod_name,
                              caller->tenant.prefetch, caller->pod_uid,
                              context.now - caller->arrived_at});
  }
  if (download.sized()) status.total = download.total();
  if (pull.running()) explain_running(context, pull, status);
  return status;
}

}  // namespace

std::vector<PullStatus> report_pulls(const Context& context, std::span<Pull* const> running,
                                     const Plan& plan) {
  std::vector<PullStatus> statuses;
  int ahead = 0;
  for (const Pull* pull : running) {
    statuses.push_back(describe(context, *pull));
    if (pull->place == Place::slot || !pull->stalled()) ++ahead;
  }
  for (const auto& [pull, wait] : plan.waits) {
    PullStatus& status = statuses.emplace_back(describe(context, *pull));
    status.reason = wait.reason;
    status.wait = std::max(wait.until, context.now) - context.now;
    status.ahead = ahead;
    if (pull->place == Place::queue) ++ahead;
  }
  if (context.runtime.hung) {
    for (PullStatus& status : statuses) status.reason = WaitReason::runtime_away;
  }
  return statuses;
}

Summary report_summary(const Estimates& estimates, const Table& table) {
  const Context& context = estimates.context();
  const NodeModel& node = estimates.node();
  Summary summary{
      .without_slot = static_cast<std::size_t>(table.overflow()),
      .link_bytes_per_second = node.link.rate(),
      .io_pressure = node.io_pressure && context.policy.adaptive && !table.running().empty(),
      .observe_only = context.policy.observe_only};
  for (const auto& [id, pull] : table.pulls()) {
    if (pull.is_prefetch()) {
      ++summary.prefetches;
      continue;
    }
    ++summary.pulls.at(static_cast<std::size_t>(state_of(pull)));
    for (const auto& [tenant, callers] : pull.tenants) {
      summary.callers += tenant.prefetch ? 0 : callers.size();
    }
    summary.longest_silence = std::max(summary.longest_silence, pull.verdict.without_progress);
    if (pull.place == Place::queue || pull.place == Place::rest) {
      summary.longest_wait = std::max(summary.longest_wait, context.now - pull.placed_at);
    }
  }
  return summary;
}

}  // namespace pulld::scheduler
