#include "meter.hpp"

#include <algorithm>

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

// The time that a whole step takes at the segments' rate.
Duration step_time(const std::vector<Segment>& segments) {
  double seconds = 0;
  double bytes = 0;
  for (const Segment& segment : segments) {
    seconds += to_seconds(segment.to - segment.from);
    bytes += static_cast<double>(std::max(segment.bytes, step_bytes / 16));
  }
  return from_seconds(seconds * step_bytes / bytes);
}

}  // namespace

void Meter::add(const Segment& segment) {
  if (segment.to > std::max(segment.from, reported_until_)) pending_.push_back(segment);
}

std::optional<Sample> Meter::take(const Tuning& tuning, Instant now,
                                  std::span<const Instant> open_since) {
  if (pending_.empty()) return std::nullopt;
  // A layer that is silent for several of its peers' steps carries nothing worth waiting for.
  const Instant given_up = now - 3 * step_time(pending_) - 50ms;
  Instant end = now;
  for (const Instant since : open_since) {
    if (since > given_up) end = std::min(end, since);
  }

  std::sort(pending_.begin(), pending_.end(),
            [](const Segment& a, const Segment& b) { return a.from < b.from; });
  double bytes = 0;
  Duration stream_time{};
  Duration rough_time{};
  Duration busy{};
  Instant busy_until = reported_until_;
  for (const auto& segment : pending_) {
    const Instant from = std::max(segment.from, reported_until_);
    const Instant to = std::min(segment.to, end);
    if (to <= from) continue;
    bytes += static_cast<double>(segment.bytes) * to_seconds(to - from) /
             to_seconds(segment.to - segment.from);
    stream_time += to - from;
    if (segment.rough) rough_time += to - from;
    busy += std::max(to, busy_until) - std::max(from, busy_until);
    busy_until = std::max(to, busy_until);
  }
  const Duration shortest_sample = tuning.shortest_sample;
  const bool all_quiet = end == now && now - busy_until > shortest_sample / 2;
  if (busy < (all_quiet ? shortest_sample / 4 : shortest_sample)) return std::nullopt;

  const bool incomplete = std::max(reported_until_, pending_.front().from) < interrupted_at_;
  reported_until_ = end;
  std::erase_if(pending_, [end](const Segment& segment) { return segment.to <= end; });
  return Sample{.rate = bytes / to_seconds(busy),
                .streams = to_seconds(stream_time) / to_seconds(busy),
                .length = busy,
                .rough = incomplete || 4 * rough_time > stream_time};
}

}  // namespace pulld::scheduler
