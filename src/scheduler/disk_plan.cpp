#include "disk_plan.hpp"

#include <algorithm>
#include <tuple>

#include "disk_needs.hpp"

namespace pulld::scheduler {
namespace {

Bytes share_of(const DiskSpace& disk, double share) {
  return static_cast<Bytes>(static_cast<double>(disk.total) * share);
}

// A stuck pull may never take the space that it needs, and must not keep it from others.
bool will_take_space(const Pull& pull) {
  return !pull.stalled() && (!pull.verdict.slow || pull.verdict.phase == Phase::unpacking);
}

bool pod_waits_for(const Pull& pull) {
  return std::ranges::any_of(pull.callers, [](const auto& entry) {
    return entry.second->for_pod && !entry.second->tenant.prefetch;
  });
}

bool spares_reserve(const Pull& pull) {
  return pull.priority() == Priority::background || pull.is_prefetch();
}

}  // namespace

DiskPlan::DiskPlan(const Estimates& estimates, const Table& table, std::span<const Ranked> order)
    : context_{estimates.context()},
      disk_{estimates.node().disk},
      table_{table},
      bets_{estimates, table},
      one_waits_to_run_alone_{std::ranges::any_of(order, [](const Ranked& entry) {
        return entry.pull->place == Place::queue && entry.pull->runs_alone();
      })} {}

std::optional<Action> DiskPlan::review(Pull& pull) const {
  if (const auto shortage = cannot_fit(pull)) return End{&pull, PullResult::no_space, *shortage};
  if (!pull.running() || pull.callers.empty()) return std::nullopt;
  if (const auto shortage = crosses_reserve(pull); shortage && !pod_waits_for(pull)) {
    return End{&pull, PullResult::no_space, *shortage};
  }
  // To go on would fill the disk and fail, so whatever the stop costs is lost anyway.
  const bool stops = awaits_image_gc(pull) || (is_held(pull) && bets_.may_hold(pull));
  return stops ? std::optional<Action>{Stop{&pull, PauseReason::disk_space}} : std::nullopt;
}

std::optional<Wait> DiskPlan::wait(const Pull& pull) const {
  if (awaits_image_gc(pull) || is_held(pull)) return Wait{WaitReason::disk_space};
  return wait_for_temporary_space(pull);
}

std::optional<Shortage> DiskPlan::cannot_fit(const Pull& pull) const {
  const auto since = pull.measured.short_of_space_since;
  // It takes two inspections to see that a layer is skipped because its snapshot exists.
  if (!since || context_.now - *since < context_.tuning.lag_grace) return std::nullopt;
  const Bytes need = least_need(context_.tuning, disk_, pull);
  if (!pull.running()) {
    const bool gc_failed =
        awaits_image_gc(pull) && context_.now - pull.placed_at >= context_.tuning.reclaim_time;
    return gc_failed ? std::optional{Shortage{need, disk_.free}} : std::nullopt;
  }
  if (!disk_.reclaimable) return std::nullopt;
  // The other pulls may fail, and give back what they have taken.
  Bytes room = disk_.free + *disk_.reclaimable;
  for (const auto& [id, other] : table_.pulls()) {
    if (id != pull.id) room += other.download().partial_bytes();
  }
  return need > room ? std::optional{Shortage{need, room}} : std::nullopt;
}

// The kubelet frees space only once the disk has passed its thresholds, so a pull that depends on
// that has to run until then.
bool DiskPlan::awaits_image_gc(const Pull& pull) const {
  const double floor = context_.tuning.nearly_full * (pull.running() ? 1 : 2);
  return pull.measured.short_of_space_since && disk_.free < share_of(disk_, floor) &&
         least_need(context_.tuning, disk_, pull) > disk_.free;
}

bool DiskPlan::is_held(const Pull& pull) const {
  if (disk_.total == 0 || pull.download().remaining() == 0) return false;
  // The disk may stay just short of the thresholds for good, so a pod waits for one image GC only.
  const bool waits_for_gc = context_.now - pull.arrived_at < context_.tuning.image_gc_period &&
                            pod_waits_for(pull) && crosses_reserve(pull);
  return waits_for_gc || is_crowded_out(pull);
}

// The order is not that of the ranks, which change: two pulls would each take half of the space.
bool DiskPlan::is_crowded_out(const Pull& pull) const {
  LikelyNeeds needs{context_.tuning, disk_};
  for (const Pull* other : table_.running()) {
    const bool goes_first = std::tuple{other->is_prefetch(), other->priority(), other->id} <
                            std::tuple{pull.is_prefetch(), pull.priority(), pull.id};
    if (goes_first && will_take_space(*other)) needs.add(*other);
  }
  return needs.sum() > 0 && needs.add(pull) > 0 && needs.sum() > disk_.available;
}

std::optional<Shortage> DiskPlan::crosses_reserve(const Pull& pull) const {
  if (disk_.total == 0 || !spares_reserve(pull)) return std::nullopt;
  LikelyNeeds needs{context_.tuning, disk_};
  for (const Pull* other : table_.running()) {
    const bool goes_first = !spares_reserve(*other) || other->id < pull.id;
    if (goes_first && will_take_space(*other)) needs.add(*other);
  }
  const DiskReserve& reserve = context_.policy.reserve;
  const Bytes room =
      disk_.available - std::max(reserve.bytes, share_of(disk_, reserve.share)) - needs.sum();
  Bytes need = needs.add(pull);
  // Model weights hardly grow when unpacked, so the likely need would refuse them for good. Where
  // the runtime can be stopped in a layer, the pull runs until the disk nears the reserve.
  if (!pull.download().staging()) {
    const Tuning& tuning = context_.tuning;
    const Bytes margin = std::min(tuning.unpack_margin, share_of(disk_, tuning.margin_share));
    need = std::min(need, least_need(tuning, disk_, pull) + margin);
  }
  if (need == 0 || need <= room) return std::nullopt;
  return Shortage{.needed = need, .room = std::max<Bytes>(room, 0), .for_reserve = true};
}

// No size is known here. The running pulls are taken to need as much again as they have staged.
std::optional<Wait> DiskPlan::wait_for_temporary_space(const Pull& pull) const {
  if (context_.runtime.traits.can_resume) return std::nullopt;
  bool others_run = false;
  bool one_runs_alone = one_waits_to_run_alone_;
  Bytes staged = 0;
  for (const Pull* other : table_.running()) {
    if (!will_take_space(*other)) continue;
    // Those that came later have had their wait, and must not keep it waiting for ever.
    others_run |= other->runs_alone() || (other->placed_at <= pull.placed_at);
    one_runs_alone |= other->runs_alone();
    staged += other->download().staged_bytes();
  }
  if (pull.runs_alone()) {
    return others_run ? std::optional{Wait{WaitReason::disk_space}} : std::nullopt;
  }
  const Instant until = pull.placed_at + context_.policy.slow_threshold;
  const bool is_tight = one_runs_alone || staged > disk_.temporary_free.value_or(staged);
  if (!is_tight || context_.now >= until || pull.priority() == Priority::critical) {
    return std::nullopt;
  }
  return Wait{WaitReason::disk_space, until};
}

}  // namespace pulld::scheduler
