#include "download.hpp"

#include <algorithm>
#include <utility>

namespace pulld::scheduler {
namespace {

double per_second(Bytes bytes, Duration time) {
  return static_cast<double>(bytes) /
         to_seconds(std::max<Duration>(time, std::chrono::milliseconds{1}));
}

}  // namespace

void Download::start(Instant now, Duration round_trip, bool from_zero) {
  round_trip_ = round_trip;
  restarted_ = ever_opened_layer_;
  must_resolve_ = sized_ && remaining_ == 0;
  running_ = first_inspection_ = true;
  attempt_stepped_ = false;
  attempt_gain_ = 0;
  silence_ = requesting_for_ = {};
  inspected_at_ = now;
  for (Layer& layer : layers_) {
    if (from_zero && layer.remaining() > 0) remaining_ += std::exchange(layer.offset, 0);
    layer.resumed_from = layer.offset;
    layer.stopped_after = {};
  }
}

void Download::stop(Instant now) {
  running_ = false;
  metadata_since_.reset();
  unpacking_since_.reset();
  for (Layer& layer : layers_) {
    layer.stopped_after = layer.streams() && layer.steps == 0 ? now - layer.since : Duration{};
    layer.open = layer.awaits_permit = false;
  }
}

void Download::skip_to(Instant now) {
  inspected_at_ = std::max(inspected_at_, now);
}

News Download::update(InspectionTime time, const Progress& progress, Claims& claims) {
  // A late answer must not pass for a silence, so time counts only up to the question.
  News news{.elapsed = running_ ? std::max(time.asked - inspected_at_, Duration{}) : Duration{}};
  if (progress.committed_blobs > committed_blobs_) {
    committed_blobs_ = progress.committed_blobs;
    news.progressed = news.active = true;
    news.metadata_arrived = !ever_opened_layer_;
    metadata_since_.reset();
  }
  if (!running_ || !progress.fetching_metadata) {
    metadata_since_.reset();
  } else if (!metadata_since_) {
    metadata_since_ = time.answered;
  }

  news.layers_changed = match_layers(progress);
  const bool fetches = running_ && !awaits_lock(progress, claims);
  remaining_ = 0;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    const LayerProgress& seen = progress.layers[i];
    const bool open =
        fetches && seen.ingesting && seen.offset < seen.size && claims.insert(seen.digest).second;
    update_layer(time.answered, layers_[i], seen, open, news);
    remaining_ += layers_[i].remaining();
  }
  update_unpacking(time.answered, progress, news);
  if (news.active) must_resolve_ = false;
  silence_ = news.active ? Duration{} : silence_ + news.elapsed;
  requesting_for_ += news.elapsed;
  first_inspection_ = false;
  skip_to(news.active ? time.answered : time.asked);
  return news;
}

// Its lease lists its old ingests, but it asks for none until it has the lock on its lowest layer.
bool Download::awaits_lock(const Progress& progress, const Claims& claims) const {
  const auto lowest = static_cast<std::size_t>(progress.unpacked_layers);
  return restarted_ && !attempt_stepped_ && lowest < progress.layers.size() &&
         claims.contains(progress.layers[lowest].digest);
}

bool Download::match_layers(const Progress& progress) {
  const auto same = [](const Layer& a, const LayerProgress& b) {
    return a.digest == b.digest && a.size == b.size;
  };
  const bool was_sized = std::exchange(sized_, progress.sized);
  if (std::ranges::equal(layers_, progress.layers, same)) return sized_ && !was_sized;
  const auto before = std::exchange(layers_, {});
  total_ = 0;
  for (const LayerProgress& seen : progress.layers) {
    const auto known = std::ranges::find(before, seen.digest, &Layer::digest);
    const Bytes offset = std::min(seen.offset, seen.size);
    const Bytes inherited = std::min(seen.inherited, offset);
    if (known == before.end()) attempt_gain_ += offset - inherited;
    Layer& layer = layers_.emplace_back(known != before.end() ? *known
                                                              : Layer{.digest = seen.digest,
                                                                      .offset = offset,
                                                                      .high_water = offset,
                                                                      .inherited = inherited,
                                                                      .resumed_from = inherited});
    layer.size = seen.size;
    layer.offset = std::min(layer.offset, layer.size);
    if (layer.inherited < layer.size) total_ += layer.size;
  }
  // These belonged to the image that the tag meant before.
  if (was_sized) unpacked_layers_ = progress.unpacked_layers;
  return sized_;
}

void Download::update_layer(Instant now, Layer& layer, const LayerProgress& seen, bool open,
                            News& news) {
  const Bytes offset = std::min(seen.offset, layer.size);
  if (open && !layer.open) {
    ever_opened_layer_ = true;
    layer.opened_at = now;
    layer.since = inspected_at_;
    layer.steps = 0;
  }
  const bool ours = open || layer.open;
  const Bytes gained = offset - layer.offset;
  layer.open = open;
  layer.partial = seen.partial;
  layer.offset = offset;
  if (gained < 0 || (gained > 0 && !ours && !seen.ingesting)) layer.resumed_from = offset;
  if (offset > layer.high_water) {
    attempt_gain_ += offset - std::exchange(layer.high_water, offset);
    news.progressed = true;
  }

  if (const Duration streamed = std::exchange(layer.stopped_after, {}); streamed > Duration{}) {
    // In a shorter time, the wait for the first byte would be most of it.
    if (streamed > 4 * round_trip_ + std::chrono::milliseconds{500}) {
      layer.rate = per_second(std::max<Bytes>(gained, 0), streamed);
      news.flushed_stream_rate = std::max(news.flushed_stream_rate.value_or(0), layer.rate);
    }
  }
  const bool flushed = !running_ || (first_inspection_ && restarted_) ||
                       (gained < step_bytes && offset < layer.size);
  if (gained <= 0 || flushed) return;
  news.active = true;
  const Instant written = offset < layer.size ? now - seen.idle : now;
  if (ours) record_step(std::max(written, layer.since), layer, gained, news);
}

void Download::record_step(Instant at, Layer& layer, Bytes gained, News& news) {
  const Duration took = at - layer.since;
  const double rate = per_second(gained, took);
  const bool first = ++layer.steps == 1;
  // It was asked for at some time between two inspections, and the answer took a round trip.
  const Duration idle =
      first ? std::min((layer.opened_at - layer.since) / 2 + round_trip_, took / 2) : Duration{};
  if (!layer.awaits_permit) {
    news.segments.push_back({.from = layer.since + std::max(idle, Duration{}),
                             .to = at,
                             .bytes = gained,
                             .rough = first || layer.remaining() == 0});
  }
  layer.rate = layer.steps <= 2 ? rate : (layer.rate + rate) / 2;
  if (first) layer.first_step_took = layer.awaits_permit ? Duration{} : took;
  if (layer.steps == 2 && layer.remaining() > 0 && layer.first_step_took > Duration{}) {
    const Duration waited = layer.first_step_took - from_seconds(step_bytes / rate);
    news.first_bytes.push_back({std::max(waited, Duration{}), layer.resumed_from, rate});
  }
  layer.since = at;
  layer.awaits_permit = false;
  ever_stepped_ = attempt_stepped_ = true;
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
  unpacking_unmeasured_ = progress.unpacking_bytes_age;
  if (unpacking_bytes_ > unpacking_high_water_) {
    unpacking_high_water_ = unpacking_bytes_;
    news.progressed = true;
  }
  const auto next = static_cast<std::size_t>(unpacked_layers_);
  if (running_ && !unpacking_since_ && next < layers_.size() && layers_[next].remaining() == 0) {
    unpacking_since_ = now;
  }
}

Bytes Download::partial_bytes() const {
  Bytes sum = 0;
  for (const Layer& layer : layers_) sum += layer.remaining() > 0 ? layer.offset : 0;
  return sum;
}

Bytes Download::resumed_bytes() const {
  Bytes sum = 0;
  for (const Layer& layer : layers_) sum += layer.remaining() > 0 ? layer.resumed_from : 0;
  return sum;
}

bool Download::refetches() const {
  return std::ranges::any_of(layers_,
                             [](const Layer& layer) { return layer.offset < layer.high_water; });
}

int Download::open_layers() const {
  return static_cast<int>(std::ranges::count_if(layers_, &Layer::open));
}

int Download::streams() const {
  return static_cast<int>(std::ranges::count_if(layers_, &Layer::streams));
}

double Download::highest_possible_rate(const Layer& layer) const {
  const double ceiling = per_second(step_bytes, inspected_at_ - layer.since);
  return layer.steps > 0 ? std::min(layer.rate, ceiling) : ceiling;
}

double Download::highest_possible_rate() const {
  double sum = 0;
  for (const Layer& layer : layers_) sum += layer.streams() ? highest_possible_rate(layer) : 0;
  return sum;
}

double Download::rate() const {
  double sum = 0;
  for (const Layer& layer : layers_) {
    if (layer.streams()) sum += std::min(layer.rate, highest_possible_rate(layer));
  }
  return sum;
}

Duration Download::first_step_time() const {
  if (!ever_opened_layer_) return requesting_for_;
  Duration longest{};
  for (const Layer& layer : layers_) {
    if (!layer.streams() || layer.resumed_from > 0 || layer.steps > 1) continue;
    longest =
        std::max(longest, layer.steps == 0 ? inspected_at_ - layer.since : layer.first_step_took);
  }
  return longest;
}

Duration Download::step_time() const {
  double fastest = 0;
  for (const Layer& layer : layers_) fastest = std::max(fastest, layer.open ? layer.rate : 0);
  return fastest > 0 ? from_seconds(step_bytes / fastest) : Duration{};
}

Bytes Download::left_to_unpack() const {
  Bytes sum = 0;
  for (auto i = static_cast<std::size_t>(unpacked_layers_); i < layers_.size(); ++i) {
    sum += layers_[i].size;
  }
  // Layers that were on the node already may not show as unpacked yet.
  return std::min(sum, total_);
}

Duration Download::unpacking_for() const {
  return unpacking_since_ ? std::max(inspected_at_ - *unpacking_since_, Duration{}) : Duration{};
}

}  // namespace pulld::scheduler
