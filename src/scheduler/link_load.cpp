#include "link_load.hpp"

#include <algorithm>
#include <limits>

#include "costs.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

// containerd's default for the layers that one pull fetches at once.
constexpr int layers_per_pull = 3;

bool wants_bandwidth(const Pull& pull) {
  return pull.health.visible && !pull.health.lagging && !pull.suspect &&
         pull.health.blocker != Blocker::shared_layer && !pull.download.only_unpacking();
}

}  // namespace

// The layers it will still be fetching by the time a pull started now gets its first byte.
int LinkLoad::lasting_streams(const Pull& pull) {
  const double lead = to_seconds(pull.registry->setup_time());
  const double fair = fair_stream_rate(state_, *pull.registry);
  int streams = 0;
  for (const auto& layer : pull.download.layers()) {
    const double rate = !layer.served() ? 0 : layer.steps > 1 ? layer.rate : fair;
    const bool lasts = static_cast<double>(layer.remaining()) > rate * lead;
    if (lasts && counted_layers_.insert(layer.digest).second) ++streams;
  }
  return std::min(streams, std::max(layers_per_pull, pull.download.open_streams()));
}

void LinkLoad::add(const Pull& pull) {
  if (!wants_bandwidth(pull)) return;
  if (!pull.download.sized() && pull.silence() < 3 * pull.registry->setup_time() + 500ms)
    has_newcomer_ = true;
  const int streams = lasting_streams(pull);
  if (streams == 0) return;
  streams_[pull.registry] += streams;
  all_streams_ += streams;
  if (pull.silence() < 500ms && pull.attempts == 1)
    least_left_ = std::min(least_left_, pull.download.remaining());
  most_urgent_ = std::min(most_urgent_, pull.lead.priority);
}

LinkVerdict LinkLoad::verdict(const Pull& pull) const {
  return {all_streams_, pull.registry->capacity.samples_seen()};
}

bool LinkLoad::has_room(const Pull& pull) const {
  if (!state_.link.known() && !state_.permits.count()) {
    // Should the link turn out to be wide, the moment lost is little to a far longer download.
    return pull.download.remaining() / 5 <= least_left_;
  }
  if (pull.verdict && pull.verdict->samples_seen == pull.registry->capacity.samples_seen()) {
    if (pull.running() && all_streams_ <= pull.verdict->streams_ahead) return true;
    if (!pull.running() && all_streams_ >= pull.verdict->streams_ahead) return false;
  }
  if (const auto permits = state_.permits.count()) {
    if (all_streams_ >= *permits) return false;
    // It would take back the permits that it was paused to free.
    if (has_newcomer_ && pull.download.sized() && !pull.running()) return false;
  }
  return registry_has_room(*pull.registry) && node_has_room(pull);
}

bool LinkLoad::registry_has_room(const Registry& registry) const {
  const auto ahead = streams_.find(&registry);
  if (ahead == streams_.end() || !registry.capacity.known()) return true;
  constexpr int unlimited = std::numeric_limits<int>::max();
  const auto downloading = std::ranges::count_if(state_.running, [&](const Pull* pull) {
    return pull->registry == &registry && wants_bandwidth(*pull);
  });
  const int pulls = std::min({static_cast<int>(downloading) + registry.waiting,
                              state_.policy.max_parallel.value_or(unlimited),
                              registry.max_parallel.value_or(unlimited)});
  const bool link_is_slow = registry.capacity.stream_rate() < lowest_plausible_cap &&
                            state_.link.rate() < 4 * registry.capacity.rate();
  const int streams = link_is_slow ? 0 : state_.permits.count().value_or(unlimited);
  return ahead->second < registry.capacity.streams_wanted({pulls, streams});
}

bool LinkLoad::node_has_room(const Pull& pull) const {
  // Until then, what looks like the link may be just the fastest registry.
  if (state_.mixed_samples < 3) return true;
  // A slow registry takes little from the others, and its own time is the scarce thing.
  const bool slow =
      pull.registry->limits_itself && pull.registry->capacity.rate() < 0.35 * state_.link.rate();
  if (slow && pull.lead.priority <= most_urgent_) return true;
  double demand = 0;
  for (const auto& [registry, streams] : streams_) {
    // One that has only been seen sharing the link may well take more of it.
    const bool may_take_more = !registry->limits_itself && registry != pull.registry;
    if (registry != pull.registry || streams_.size() > 1)
      demand += registry->capacity.expected(streams) * (may_take_more ? 3 : 1);
  }
  return demand < 0.9 * state_.link.rate();
}

}  // namespace pulld::scheduler
