#include "callers.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "pulld/base/limits.hpp"

namespace pulld::scheduler {
namespace {

double share(std::size_t callers, std::size_t bytes) {
  return std::max(static_cast<double>(callers) / limits::waiting_callers,
                  static_cast<double>(bytes) / limits::waiting_request_bytes);
}

}  // namespace

template <class Change>
void Callers::change_usage(const Caller& caller, Change change) {
  // The config file bounds the pre-pulls, and nobody would repeat one that was turned away.
  if (caller.keeps_trying || caller.tenant.prefetch) return;
  const Tenant tenant{caller.tenant.priority, caller.tenant.pod_namespace};
  Usage& usage = usage_[tenant];
  const auto entry = [&usage] {
    return std::pair{share(usage.sequences.size(), usage.bytes), *usage.sequences.rbegin()};
  };
  if (!usage.sequences.empty()) shares_.erase(entry());
  change(usage);
  if (usage.sequences.empty()) {
    usage_.erase(tenant);
  } else {
    shares_.insert(entry());
  }
}

Caller& Callers::add(Caller caller) {
  if (caller.sequence == 0) caller.sequence = ++last_sequence_;
  Caller& added = by_sequence_.emplace(caller.sequence, std::move(caller)).first->second;
  by_id_.emplace(added.id, &added);
  bytes_ += added.bytes;
  prefetches_ += added.tenant.prefetch ? 1 : 0;
  if (!added.pod_uid.empty()) {
    Pod& pod = pods_[added.pod_uid];
    (added.tenant.prefetch ? pod.prefetches : pod.waiting).emplace(added.sequence, &added);
    added.pod = &pod;
  }
  Peers& peers = peers_of(added.tenant);
  added.tenant.outranked = added.pod_priority && added.pod_priority < peers.highest;
  if (added.pod_priority) peers.callers.emplace(*added.pod_priority, added.id);
  change_usage(added, [&added](Usage& usage) {
    usage.sequences.insert(added.sequence);
    usage.bytes += added.bytes;
  });
  return added;
}

Caller Callers::remove(Caller& caller) {
  change_usage(caller, [&caller](Usage& usage) {
    usage.sequences.erase(caller.sequence);
    usage.bytes -= caller.bytes;
  });
  bytes_ -= caller.bytes;
  prefetches_ -= caller.tenant.prefetch ? 1 : 0;
  if (const auto pod = pods_.find(caller.pod_uid); pod != pods_.end()) {
    pod->second.waiting.erase(caller.sequence);
    pod->second.prefetches.erase(caller.sequence);
    if (pod->second.waiting.empty() && pod->second.prefetches.empty()) pods_.erase(pod);
  }
  if (caller.pod_priority) peers_of(caller.tenant).callers.erase({*caller.pod_priority, caller.id});
  by_id_.erase(caller.id);
  return std::move(by_sequence_.extract(caller.sequence).mapped());
}

std::vector<CallerId> Callers::take_reranked() {
  std::vector<CallerId> changed;
  for (auto& [key, peers] : peers_) {
    const auto highest =
        peers.callers.empty() ? std::nullopt : std::optional{peers.callers.rbegin()->first};
    const auto before = std::exchange(peers.highest, highest);
    if (!highest || highest == before) continue;
    const auto from = std::min(before.value_or(std::numeric_limits<std::int32_t>::min()), *highest);
    for (auto next = peers.callers.lower_bound({from, {}}); next != peers.callers.end(); ++next) {
      if (find(next->second)->tenant.outranked != (next->first < highest)) {
        changed.push_back(next->second);
      }
    }
  }
  return changed;
}

Caller* Callers::find(CallerId id) {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

Caller* Callers::oldest() {
  return by_sequence_.empty() ? nullptr : &by_sequence_.begin()->second;
}

bool Callers::has_room_for(const Request& request) const {
  const bool critical = request.priority == Priority::critical;
  return request.keeps_trying || request.prefetch ||
         (size() - prefetches_ <
              limits::waiting_callers + (critical ? limits::critical_reserve : 0) &&
          bytes_ + request.bytes <=
              limits::waiting_request_bytes + (critical ? limits::critical_reserve_bytes : 0));
}

Caller* Callers::should_give_way_to(const Request& request) {
  if (shares_.empty()) return nullptr;
  const auto own = usage_.find({request.priority, request.pod_namespace});
  const double wanted = own == usage_.end() ? share(1, request.bytes)
                                            : share(own->second.sequences.size() + 1,
                                                    own->second.bytes + request.bytes);
  const auto [largest, newest] = *shares_.rbegin();
  return largest > wanted ? &by_sequence_.at(newest) : nullptr;
}

}  // namespace pulld::scheduler
