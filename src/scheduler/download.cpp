#include "download.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace pulld::scheduler {
namespace {

double per_second(Bytes bytes, Duration time) {
  return static_cast<double>(bytes) /
         to_seconds(std::max<Duration>(time, std::chrono::milliseconds{1}));
}

}  // namespace

void Download::start(Instant now, Duration round_trip, bool from_zero, Bytes part_bytes) {
  round_trip_ = round_trip;
  part_bytes_ = part_bytes;
  if (staging_) staging_->start();
  restarted_ = ever_opened_layer_;
  from_zero_ = from_zero;
  must_resolve_ = sized_ && remaining_ == 0;
  running_ = first_inspection_ = true;
  attempt_stepped_ = false;
  attempt_gain_ = 0;
  silence_ = requesting_for_ = {};
  started_at_ = inspected_at_ = now;
  for (Layer& layer : layers_) {
    // The cancel has written out its buffers since.
    if (std::exchange(layer.paused, false) && layer.remaining() > 0)
      layer.paused_at = std::max(layer.paused_at, layer.offset);
    layer.resumes_pause = layer.paused_at > 0;
    if (from_zero && layer.remaining() > 0) remaining_ += std::exchange(layer.offset, 0);
    layer.resumed_from = layer.offset;
  }
}

void Download::expect_staging() {
  if (!staging_) staging_.emplace();
}

void Download::note_pause() {
  for (Layer& layer : layers_) layer.paused = layer.open;
  // The layers that CRI-O has unpacked stay in its store.
  if (staging_) staged_loss_ += staging_->seen().left_to_unpack;
}

void Download::stop(Instant now) {
  running_ = false;
  metadata_since_.reset();
  unpacking_since_.reset();
  for (Layer& layer : layers_) {
    layer.cut_short = layer.streams() && layer.steps == 0 && layer.offset == layer.resumed_from
                          ? telling({now - layer.since, layer.share})
                          : std::nullopt;
    layer.open = layer.awaits_permit = false;
  }
  if (staging_) staging_->start();
}

// In a short first step, the wait for the first byte would be most of the time.
std::optional<Step> Download::telling(Step step) const {
  if (step.share <= Duration{} || step.took <= 4 * round_trip_ + std::chrono::milliseconds{500})
    return std::nullopt;
  step.share -=
      from_seconds(to_seconds(round_trip_) * to_seconds(step.share) / to_seconds(step.took));
  step.took -= round_trip_;
  return step;
}

void Download::skip_to(Instant now) {
  inspected_at_ = std::max(inspected_at_, now);
}

void Download::complete(Layer& layer) {
  remaining_ -= layer.remaining();
  layer.offset = layer.high_water = layer.size;
}

News Download::update(InspectionTime time, const Progress& progress, Claims& claims) {
  staging_.reset();
  // A late answer must not pass for a silence, so time counts only up to the question.
  News news{.elapsed = running_ ? std::max(time.asked - inspected_at_, Duration{}) : Duration{}};
  vagueness_ = std::max(vagueness_ * 7 / 8, 2 * (time.answered - time.asked));
  if (progress.committed_blobs > committed_blobs_) {
    committed_blobs_ = progress.committed_blobs;
    news.progressed = news.active = true;
    // A blob that was on the node, or that another pull has fetched, enters the lease too.
    news.metadata_arrived = !ever_opened_layer_ && metadata_since_;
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
    if (open && !layers_[i].open) layers_[i].share = {};
    if (!layers_[i].awaits_permit) layers_[i].share += news.elapsed / std::max(1, time.streams);
    update_layer(time, layers_[i], seen, open, news);
    remaining_ += layers_[i].remaining();
  }
  // It holds the lock on its lowest layer, whether or not it has asked for that yet.
  if (open_layers() > 0 && unpacked_layers_ < std::ssize(layers_)) {
    claims.insert(progress.layers[unpacked_layers_].digest);
  }
  update_unpacking(time.answered, progress, news);
  if (news.active) must_resolve_ = false;
  pass_time(time, news);
  return news;
}

News Download::update(const Tuning& tuning, InspectionTime time, const Staged& staged) {
  News news;
  if (!running_) return news;
  news.elapsed = std::max(time.asked - inspected_at_, Duration{});
  expect_staging();
  const auto change = staging_->update(tuning, staged, news.elapsed, silence_ + news.elapsed);
  news.staged = change.gained;
  news.refetched = std::min(change.gained, staged_loss_);
  staged_loss_ -= news.refetched;
  news.active = change.active;
  news.progressed = change.progressed;
  ever_opened_layer_ |= staged.bytes > 0;
  attempt_stepped_ |= staged.bytes > 0;
  pass_time(time, news);
  return news;
}

void Download::pass_time(InspectionTime time, const News& news) {
  silence_ = news.active ? Duration{} : silence_ + news.elapsed;
  requesting_for_ += news.elapsed;
  first_inspection_ = false;
  skip_to(news.active ? time.answered : time.asked);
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

void Download::update_layer(InspectionTime time, Layer& layer, const LayerProgress& seen, bool open,
                            News& news) {
  const Instant now = time.answered;
  const Bytes offset = std::min(seen.offset, layer.size);
  if (open && !layer.open) {
    ever_opened_layer_ = true;
    layer.opened_at = now;
    layer.since = inspected_at_;
    layer.steps = 0;
    layer.awaited_permit = false;
    layer.connections = layer.parts_at_once = 1;
    layer.round.reset();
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

  if (auto step = std::exchange(layer.cut_short, {})) {
    step->bytes = std::max<Bytes>(gained, 0);
    if (!ever_stepped_) layer.rate = step->rate();
    if (!news.flushed || step->rate() > news.flushed->rate()) news.flushed = step;
  }
  const bool flushed = !running_ || (first_inspection_ && restarted_) ||
                       (gained < step_bytes && offset < layer.size);
  // Bytes that were written before the attempt could ask for any are not its own.
  if (seen.partial && time.answered - seen.idle < started_at_ + 2 * round_trip_ && layer.steps == 0)
    layer.resumed_from = offset;
  if (gained <= 0 || flushed) return;
  news.active = true;
  news.refetched += std::clamp<Bytes>(layer.paused_at - (offset - gained), 0, gained);
  if (offset >= layer.paused_at) layer.paused_at = 0;
  if (!ours) return;
  // It is not known when between question and answer the runtime looked, so each step is taken to
  // have begun early and ended late.
  const Duration idle = offset < layer.size ? seen.idle : Duration{};
  const Instant at = std::max(now - idle, layer.since);
  if (layer.round || (layer.parts_at_once > 1 && offset - layer.resumed_from > part_bytes_)) {
    record_round(at, layer, news);
  } else {
    record_step(at, layer, gained, news);
  }
  layer.awaits_permit = false;
  ever_stepped_ = attempt_stepped_ = true;
  layer.since = std::max(time.asked - idle, layer.since);
}

void Download::record_step(Instant at, Layer& layer, Bytes gained, News& news) {
  const Duration took = at - layer.since;
  const double rate = per_second(gained, took);
  const bool first = ++layer.steps == 1;
  // It was asked for at some time between two inspections, and the answer took a round trip.
  const Duration idle =
      first ? std::min((layer.opened_at - layer.since) / 2 + round_trip_, took / 2) : Duration{};
  if (!layer.awaits_permit) {
    const bool is_short = took < std::chrono::milliseconds{1500} + 8 * round_trip_;
    const Segment segment{.from = layer.since + std::max(idle, Duration{}),
                          .to = at,
                          .bytes = gained,
                          .rough = (first || layer.remaining() == 0) && is_short,
                          .inferred = first && layer.awaited_permit,
                          .long_first = first && !is_short};
    news.segments.insert(news.segments.end(), layer.connections, segment);
  }
  layer.rate = layer.steps <= 2 ? rate : (layer.rate + rate) / 2;
  const Step step{took, std::exchange(layer.share, {}), gained};
  if (first && !layer.awaits_permit && layer.resumed_from == 0 && !news.first_step)
    news.first_step = gained >= step_bytes && step.share > Duration{} && took > Duration{}
                          ? telling(step).value_or(step)
                          : telling(step);
  const Step before = std::exchange(layer.last_step, layer.awaits_permit ? Step{} : step);
  if (layer.steps == 2 && layer.remaining() > 0 && before.share > Duration{} &&
      step.share > Duration{}) {
    const double crowding = to_seconds(step.share) / to_seconds(took) * to_seconds(before.took) /
                            to_seconds(before.share);
    const Duration transfer = from_seconds(static_cast<double>(before.bytes) / rate);
    const Duration capped = std::max(before.took - transfer, Duration{});
    const Duration shared =
        std::max(from_seconds(to_seconds(before.took) / crowding) - transfer, Duration{});
    news.first_bytes.push_back({std::max(std::min(capped, shared) - vagueness_, Duration{}),
                                std::max(capped, shared) + vagueness_, layer.resumed_from, rate,
                                layer.resumes_pause});
  }
}

void Download::record_round(Instant at, Layer& layer, News& news) const {
  ++layer.steps;
  layer.share = {};
  layer.last_step = {};
  if (const auto& round = layer.round) {
    if (layer.offset - round->offset < round->parts * part_bytes_) return;
    const Bytes each = (layer.offset - round->offset) / layer.connections;
    layer.rate = per_second(each, at - round->began);
    news.segments.insert(news.segments.end(), layer.connections,
                         {.from = round->began, .to = at, .bytes = each});
  }
  layer.round = Round{at, layer.offset, layer.parts_at_once};
}

int Download::parts_left(const Layer& layer) const {
  const Bytes asked_for = layer.size - layer.resumed_from;
  if (part_bytes_ == 0 || asked_for <= part_bytes_) return 1;
  const Bytes done = std::max<Bytes>(0, layer.offset - layer.resumed_from);
  // The last part may be short, and then ends before the others of its round.
  const bool short_part = asked_for % part_bytes_ > done % part_bytes_;
  const Bytes parts = asked_for / part_bytes_ - done / part_bytes_ + (short_part ? 1 : 0);
  return static_cast<int>(std::clamp<Bytes>(parts, 1, std::numeric_limits<short>::max()));
}

Bytes Download::buffered_bytes() const {
  Bytes sum = 0;
  for (const Layer& layer : layers_) {
    if (!layer.streams() || layer.connections == 1) continue;
    const Bytes each = std::max<Bytes>(0, layer.offset - layer.resumed_from) % part_bytes_;
    sum += std::min(layer.remaining(), (layer.connections - 1) * each);
  }
  return sum;
}

void Download::update_unpacking(Instant now, const Progress& progress, News& news) {
  if (progress.unpacked_layers > unpacked_layers_) {
    if (unpacking_since_ && progress.unpacked_layers <= std::ssize(layers_)) {
      news.unpacked = {.took = now - *unpacking_since_};
      for (int i = unpacked_layers_; i < progress.unpacked_layers; ++i)
        news.unpacked->bytes += layers_[i].size;
    }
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
  if (!running_ || unpacking_since_ || next >= layers_.size()) return;
  // A layer that was on the node is most likely unpacked too, which shows only after the config.
  const Layer& layer = layers_[next];
  const bool is_due = layer.inherited < layer.size || unpacking_bytes_ > 0;
  if (layer.remaining() == 0 && is_due && !metadata_since_) unpacking_since_ = now;
}

Bytes Download::missing_at_first() const {
  Bytes sum = 0;
  for (const Layer& layer : layers_) sum += layer.size - layer.inherited;
  return sum;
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

bool Download::may_resume(bool just_inspected) const {
  if (from_zero_ && attempt_stepped_) return false;
  return resumes() || (!just_inspected && restarted_ && !from_zero_ && !attempt_stepped_);
}

bool Download::refetches() const {
  return std::ranges::any_of(layers_,
                             [](const Layer& layer) { return layer.offset < layer.high_water; });
}

int Download::open_layers() const {
  return static_cast<int>(std::ranges::count_if(layers_, &Layer::open));
}

int Download::streams() const {
  int sum = 0;
  for (const Layer& layer : layers_) sum += layer.streams() ? layer.connections : 0;
  return sum;
}

double Download::rate() const {
  double sum = staging_ ? staging_->rate().value_or(0) : 0;
  for (const Layer& layer : layers_) {
    if (!layer.streams()) continue;
    sum += layer.connections *
           std::min(layer.rate, per_second(step_bytes, inspected_at_ - layer.since));
  }
  return sum;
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
