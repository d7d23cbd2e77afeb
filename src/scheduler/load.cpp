#include "load.hpp"

#include <algorithm>
#include <functional>

#include "order.hpp"

namespace pulld::scheduler {

// The layers that it will still be fetching when a pull started now gets its first byte.
int Load::lasting_streams(const Pull& pull) {
  const Tuning& tuning = estimates_.tuning();
  const double lead =
      tuning.rules.start_early ? to_seconds(pull.registry->path.setup_time(tuning)) : 0;
  const double fair = estimates_.fair_stream_rate(pull);
  int streams = 0;
  for (const Layer& layer : pull.download().layers()) {
    const double rate = !layer.streams() ? 0 : layer.steps > 1 ? layer.rate : fair;
    const bool lasts = static_cast<double>(layer.remaining()) > rate * lead;
    if (lasts && counted_layers_.insert(layer.digest).second) streams += layer.connections;
  }
  return std::min(streams, std::max({tuning.streams_per_pull, pull.download().open_layers(),
                                     pull.download().streams()}));
}

void Load::add(const Pull& pull) {
  const Download& download = pull.download();
  const Tuning& tuning = estimates_.tuning();
  if (pull.verdict.health == Health::healthy && pull.verdict.blocked_by == BlockedBy::nothing) {
    unpackers_.push_back(&pull);
  }
  if (!pull.uses_link()) return;
  has_newcomer_ |= !download.sized() &&
                   download.silence() < 3 * pull.registry->path.setup_time(tuning) + tuning.moment;
  const int streams = lasting_streams(pull);
  if (streams == 0) return;
  streams_[pull.registry] += streams;
  all_streams_ += streams;
  if (download.silence() < tuning.moment && pull.attempts.count == 1) {
    least_left_ = std::min(least_left_, download.remaining());
  }
}

bool Load::link_has_room(const Pull& pull) const {
  const NodeModel& node = estimates_.node();
  const bool mixed = streams_.size() > streams_.count(pull.registry);
  // Its stop is about to show the rate.
  if (!node.link.known() && table_.awaits_flush(pull)) return false;
  if (const auto permits = node.permits.count()) {
    if (all_streams_ >= *permits) return false;
    // It would take back the permits that it was paused to free.
    if (has_newcomer_ && pull.download().sized() && !pull.running()) return false;
    // A permit that stays unused is lost to a registry that is slow for each stream.
    if (pull.registry->path.capacity.capped() || mixed) return true;
  } else if (!node.link.known()) {
    // Should the link turn out to be wide, the moment lost is little to a far longer download.
    return pull.download().remaining() / estimates_.tuning().far_longer <= least_left_;
  }
  if (!estimates_.tuning().rules.limit_streams || !node.link.known()) return true;
  return mixed ? has_room_in_mix(pull) : registry_has_room(pull);
}

// The widest experiment that is possible now, on one registry or on all.
Capacity::Offer Load::offer(const Registry* registry) const {
  constexpr int unlimited = std::numeric_limits<int>::max();
  const auto downloading = std::ranges::count_if(table_.running(), [&](const Pull* other) {
    return (registry == nullptr || other->registry == registry) && other->uses_link();
  });
  const int queued = registry == nullptr ? table_.queue().size() : registry->queued;
  return {std::min({static_cast<int>(downloading) + queued,
                    estimates_.context().policy.max_parallel.value_or(unlimited),
                    registry == nullptr ? unlimited : registry->max_parallel.value_or(unlimited)}),
          estimates_.node().permits.count().value_or(unlimited)};
}

bool Load::registry_has_room(const Pull& pull) const {
  const Registry& registry = *pull.registry;
  const Capacity& capacity = registry.path.capacity;
  const auto ahead = streams_.find(&registry);
  return ahead == streams_.end() || !capacity.known() ||
         ahead->second < capacity.streams_wanted(estimates_.tuning(), offer(&registry));
}

bool Load::has_room_in_mix(const Pull& pull) const {
  const Tuning& tuning = estimates_.tuning();
  const Capacity& link = estimates_.node().link;
  const Path& path = pull.registry->path;
  if (path.limits_itself && !registry_has_room(pull)) return false;
  // What looks like the link may be only these registries, until one more has added nothing.
  if (!streams_.contains(pull.registry) && link.most_registries() <= std::ssize(streams_))
    return true;
  // A registry that has only been seen sharing the link is taken to be as fast as any.
  const double fast_stream = link.rate() / link.streams_wanted(tuning, offer(nullptr));
  double demand = 0;
  for (const auto& [registry, streams] : streams_) {
    demand += registry->path.limits_itself ? registry->path.capacity.expected(streams)
                                           : streams * fast_stream;
  }
  return demand < tuning.link_full * link.rate();
}

// On a fast link the cores are the narrower path, and images that unpack side by side all finish
// last, just as downloads do.
Duration Load::wait_for_cores(const Pull& pull) const {
  const Context& context = estimates_.context();
  const int at_once = estimates_.unpacks_at_once();
  if (!context.policy.adaptive || !context.tuning.rules.spare_cores || !pull.download().sized() ||
      std::ssize(unpackers_) < at_once) {
    return {};
  }
  const auto per_pod = [this](const Pull& one) { return estimates_.unpack_time(one) / one.pods(); };
  std::vector<Duration> backlogs;
  for (const Pull* other : unpackers_) {
    const Duration left = estimates_.unpack_time(*other);
    // The rank knows only of bytes to fetch, so a long unpack may be ahead of a short one.
    const bool longer = other->priority() >= pull.priority() && per_pod(*other) > 2 * per_pod(pull);
    const double fetched_meanwhile = other->download().rate() * to_seconds(left);
    if (!longer && static_cast<double>(other->download().remaining()) <= fetched_meanwhile) {
      backlogs.push_back(left);
    }
  }
  if (std::ssize(backlogs) < at_once) return {};
  std::ranges::sort(backlogs, std::greater{});
  const Duration ready_in =
      std::max(estimates_.download_time(pull), estimates_.time_by_streams(pull)) +
      estimates_.setup(pull);
  return std::max(Duration{}, backlogs[at_once - 1] - ready_in);
}

// A small image on a fast link has all its bytes before a pause could hold it for the cores.
std::optional<Instant> Load::stagger(const Pull& pull) const {
  const Context& context = estimates_.context();
  const Tuning& tuning = context.tuning;
  const Instant until = pull.arrived_at + tuning.longest_stagger;
  if (!context.policy.adaptive || !tuning.rules.stagger_small ||
      !context.runtime.traits.can_resume || pull.attempts.count > 0 ||
      pull.priority() == Priority::critical || needs_no_bytes(pull) || context.now >= until) {
    return std::nullopt;
  }
  int small = 0;
  bool one_unpacks = false;
  for (const Pull* other : table_.running()) {
    const bool unpacks = other->verdict.phase == Phase::unpacking;
    const Instant fetched_until = unpacks ? other->verdict.phase_since : context.now;
    if (other->attempts.count > 1 || fetched_until - other->placed_at > tuning.moment) continue;
    ++small;
    one_unpacks |= unpacks && other->download().total() > 0;
  }
  return one_unpacks && small >= estimates_.node().cores ? std::optional{until} : std::nullopt;
}

}  // namespace pulld::scheduler
