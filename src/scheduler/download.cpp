#include "download.hpp"

#include <algorithm>
#include <utility>

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr Duration doubt_time = 1s;

double per_second(Bytes bytes, Duration time) {
  return static_cast<double>(bytes) / to_seconds(std::max<Duration>(time, 1ms));
}

Duration time_to_hash(Bytes bytes) {
  constexpr double usual_rate = 1e9;
  return from_seconds(static_cast<double>(bytes) / usual_rate);
}

// A registry that ignores Range is silent while containerd skips what it already has.
std::optional<bool> judge_range(const Layer& layer, Duration waited, Duration first_byte_time) {
  if (layer.resumed_from < 4 * step_bytes) return std::nullopt;
  const Duration replay = from_seconds(static_cast<double>(layer.resumed_from) / layer.rate);
  if (waited < replay / 4) return true;
  const bool explains_wait = waited > replay / 2 && waited < 4 * replay + first_byte_time;
  const Duration usual = 2 * first_byte_time + 10 * time_to_hash(layer.resumed_from) + 500ms;
  if (explains_wait && waited > usual) return false;
  return std::nullopt;
}

}  // namespace

void Download::start(Instant now, Duration round_trip) {
  round_trip_ = round_trip;
  resumed_ = ever_opened_layer_;
  must_resolve_ = sized_ && remaining() == 0;
  running_ = first_look_ = true;
  stepped_this_attempt_ = false;
  looked_at_ = now;
}

void Download::stop(Instant now) {
  running_ = false;
  metadata_since_.reset();
  unpacking_since_.reset();
  for (auto& layer : layers_) {
    const bool unmeasured = layer.served() && layer.steps == 0 && now - layer.since >= 800ms;
    layer.stopped_unmeasured = unmeasured ? now - layer.since : Duration{};
    layer.open = layer.awaits_permit = false;
  }
}

News Download::update(Instant now, const Progress& progress, Claims& claims) {
  News news;
  if (progress.committed_blobs > committed_blobs_) {
    committed_blobs_ = progress.committed_blobs;
    news.progressed = news.active = true;
    news.metadata_arrived = !ever_opened_layer_;
    metadata_since_.reset();
  }
  if (!running_ || !progress.fetching_metadata) {
    metadata_since_.reset();
  } else if (!metadata_since_) {
    metadata_since_ = now;
  }

  match_layers(progress);
  const bool fetches = running_ && !awaits_lock(progress, claims);
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    const LayerProgress& seen = progress.layers[i];
    const bool open =
        fetches && seen.ingesting && seen.offset < seen.size && claims.insert(seen.digest).second;
    update_layer(now, layers_[i], seen, open, news);
  }
  update_unpacking(now, progress, news);
  if (news.active) must_resolve_ = false;
  first_look_ = false;
  looked_at_ = now;
  return news;
}

// Its lease lists its old ingests, but it asks for none until it has the lock on its lowest layer.
bool Download::awaits_lock(const Progress& progress, const Claims& claims) const {
  const auto lowest = static_cast<std::size_t>(progress.unpacked_layers);
  return resumed_ && !stepped_this_attempt_ && lowest < progress.layers.size() &&
         claims.contains(progress.layers[lowest].digest);
}

void Download::match_layers(const Progress& progress) {
  sized_ = progress.sized;
  const auto same = [](const Layer& a, const LayerProgress& b) {
    return a.digest == b.digest && a.size == b.size;
  };
  if (std::ranges::equal(layers_, progress.layers, same)) return;
  const auto before = std::exchange(layers_, {});
  total_ = 0;
  for (const auto& seen : progress.layers) {
    const auto known = std::ranges::find(before, seen.digest, &Layer::digest);
    const Bytes offset = std::min(seen.offset, seen.size);
    Layer& layer = layers_.emplace_back(
        known != before.end()
            ? *known
            : Layer{.digest = seen.digest, .offset = offset, .high_water = offset});
    layer.size = seen.size;
    layer.offset = std::min(layer.offset, layer.size);
    layer.needed |= offset < seen.size;
    if (layer.needed) total_ += seen.size;
  }
}

void Download::update_layer(Instant now, Layer& layer, const LayerProgress& seen, bool open,
                            News& news) {
  const Bytes offset = std::min(seen.offset, layer.size);
  if (open && !layer.open) {
    ever_opened_layer_ = true;
    layer.opened_at = now;
    layer.since = looked_at_;
    layer.steps = 0;
    layer.resumed_from = std::min(layer.offset, offset);
  }
  const bool ours = open || layer.open;
  const Bytes gained = offset - layer.offset;
  layer.open = open;
  layer.offset = offset;
  if (offset > layer.high_water) {
    layer.high_water = offset;
    news.progressed = true;
  }
  if (layer.in_doubt && now - layer.in_doubt->to > doubt_time) {
    news.segments.push_back(*layer.in_doubt);
    layer.in_doubt.reset();
  }
  if (gained <= 0) return;

  const bool flushed = !running_ || first_look_ || (gained < step_bytes && offset < layer.size);
  if (!flushed) {
    news.active = true;
    const Instant written = offset < layer.size ? now - seen.idle : now;
    if (ours) record_step(std::max(written, looked_at_), layer, gained, news);
  } else if (layer.stopped_unmeasured > Duration{}) {
    news.flushed_stream_rate = layer.rate = per_second(gained, layer.stopped_unmeasured);
  }
  layer.stopped_unmeasured = {};
}

void Download::record_step(Instant at, Layer& layer, Bytes gained, News& news) {
  const Duration took = at - layer.since;
  const double rate = per_second(gained, took);

  const bool first = ++layer.steps == 1;
  // It was asked for at some time between two looks, and the answer took a round trip.
  const Duration idle =
      first ? std::min((layer.opened_at - layer.since) / 2 + round_trip_, took / 2) : Duration{};
  const Segment segment{.from = layer.since + std::max(idle, Duration{}),
                        .to = at,
                        .bytes = gained,
                        .rough = first || layer.remaining() == 0};
  if (layer.in_doubt && 3 * took > layer.first_step_took) news.segments.push_back(*layer.in_doubt);
  layer.in_doubt.reset();
  if (!first || !layer.awaits_permit) {
    if (first && took > 2 * doubt_time) {
      layer.in_doubt = segment;
    } else {
      news.segments.push_back(segment);
    }
  }
  layer.rate = layer.steps <= 2 ? rate : (layer.rate + rate) / 2;
  if (first) layer.first_step_took = layer.awaits_permit ? Duration{} : took;
  if (layer.steps == 2 && layer.remaining() > 0) {
    const Duration waited = layer.first_step_took - from_seconds(step_bytes / layer.rate);
    if (layer.resumed_from == 0) first_byte_time_ = std::max(waited, Duration{});
    if (const auto honoured = judge_range(layer, waited, first_byte_time_)) {
      news.range_honoured = honoured;
    }
  }
  layer.since = at;
  layer.awaits_permit = false;
  stepped_at_ = at;
  stepped_this_attempt_ = true;
}

void Download::update_unpacking(Instant now, const Progress& progress, News& news) {
  if (progress.unpacked_layers > unpacked_layers_) {
    unpacked_layers_ = progress.unpacked_layers;
    unpacking_high_water_ = 0;
    unpacking_since_.reset();
    news.progressed = news.active = true;
  }
  if (progress.unpacking_bytes > unpacking_bytes_) news.active = true;
  unpacking_bytes_ = progress.unpacking_bytes;
  if (unpacking_bytes_ > unpacking_high_water_) {
    unpacking_high_water_ = unpacking_bytes_;
    news.progressed = true;
  }
  const auto next = static_cast<std::size_t>(unpacked_layers_);
  if (running_ && !unpacking_since_ && next < layers_.size() && layers_[next].remaining() == 0) {
    unpacking_since_ = now;
  }
}

Bytes Download::remaining() const {
  Bytes sum = 0;
  for (const auto& layer : layers_) sum += layer.remaining();
  return sum;
}

Bytes Download::left_to_unpack() const {
  Bytes sum = 0;
  for (auto i = static_cast<std::size_t>(unpacked_layers_); i < layers_.size(); ++i) {
    sum += layers_[i].size;
  }
  // Layers that were on the node already may not show as unpacked yet.
  return std::min(sum, total_);
}

int Download::open_streams() const {
  return static_cast<int>(std::ranges::count_if(layers_, &Layer::open));
}

int Download::served_streams() const {
  return static_cast<int>(std::ranges::count_if(layers_, &Layer::served));
}

double Download::rate_bound(const Layer& layer) const {
  const double ceiling = per_second(step_bytes, looked_at_ - layer.since);
  return layer.steps > 0 ? std::min(layer.rate, ceiling) : ceiling;
}

double Download::rate_bound() const {
  double sum = 0;
  for (const auto& layer : layers_) sum += layer.served() ? rate_bound(layer) : 0;
  return sum;
}

double Download::rate() const {
  double sum = 0;
  for (const auto& layer : layers_) {
    if (layer.served()) sum += std::min(layer.rate, rate_bound(layer));
  }
  return sum;
}

Duration Download::step_time() const {
  double fastest = 0;
  for (const auto& layer : layers_) fastest = std::max(fastest, layer.open ? layer.rate : 0);
  return fastest > 0 ? from_seconds(step_bytes / fastest) : Duration{};
}

Duration Download::first_step_time() const {
  Duration longest{};
  for (const auto& layer : layers_) {
    if (!layer.served() || layer.steps > 1) continue;
    longest =
        std::max(longest, layer.steps == 0 ? looked_at_ - layer.since : layer.first_step_took);
  }
  return longest;
}

Bytes Download::partial_bytes() const {
  Bytes sum = 0;
  for (const auto& layer : layers_) sum += layer.remaining() > 0 ? layer.offset : 0;
  return sum;
}

bool Download::lost_bytes() const {
  return std::ranges::any_of(layers_,
                             [](const Layer& layer) { return layer.offset < layer.high_water; });
}

Duration Download::rehash_time() const {
  return time_to_hash(partial_bytes());
}

Duration Download::unpacking_for() const {
  return unpacking_since_ ? looked_at_ - *unpacking_since_ : Duration{};
}

}  // namespace pulld::scheduler
