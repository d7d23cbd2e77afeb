#include "observer.hpp"

#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace pulld::scheduler {
namespace {

std::span<const Layer> not_unpacked(const Pull& pull) {
  const std::span layers{pull.download().layers()};
  return layers.subspan(
      std::min(layers.size(), static_cast<std::size_t>(pull.download().unpacked_layers())));
}

bool holds_locks(const Pull& pull) {
  return pull.download().open_layers() > 0 || pull.download().only_unpacking();
}

// The link had room to spare, or other connections got far more of it.
bool slower_than_link(const Tuning& tuning, const Sample& own, const Capacity& link) {
  if (!link.known()) return false;
  const Sample& all = link.latest();
  return all.rate < tuning.link_has_room * link.rate() ||
         2 * own.rate / own.streams < all.rate / all.streams;
}

}  // namespace

Observer::Observer(const Context& context, int cores) : context_{context} {
  node_.cores = cores;
  node_.unpack_seconds = 0.5;
  node_.unpacked_bytes = node_.unpack_seconds * context.tuning.assumed_unpack_rate;
  node_.typical_size = context.tuning.assumed_size;
}

void Observer::set_io_pressure(double pressure) {
  const Tuning& tuning = context_.tuning;
  node_.io_pressure =
      pressure >= (node_.io_pressure ? tuning.io_pressure_low : tuning.io_pressure_high);
}

std::vector<Observation> Observer::observe(InspectionTime time, std::span<const Report> reports,
                                           std::span<Pull* const> running) {
  std::vector<Observation> round;
  Download::Claims claims;
  const Pull* newcomer = nullptr;
  for (const auto& [pull, progress] : reports) {
    round.push_back(look_at(*pull, time, *progress, claims));
    if (round.back().news.metadata_arrived && pull->running()) newcomer = pull;
  }
  node_.permits.learn(context_, std::exchange(last_round_, context_.now), running, newcomer);
  find_blockers(running);
  measure_link(reports, running);
  return round;
}

Observation Observer::observe_end(Pull& pull, const AttemptResult& result) {
  Observation seen{.pull = &pull};
  if (result.progress) {
    Download::Claims claims;
    seen = look_at(pull, {context_.now, context_.now}, *result.progress, claims);
  }
  if (result.outcome != Outcome::success) return seen;

  // The last inspection may have failed.
  for (Layer layer : pull.download().layers()) {
    layer.offset = layer.size;
    const Bytes rest = counter_.count(layer, pull.arrived_at, context_.now);
    seen.downloaded += rest;
    pull.measured.downloaded += rest;
  }
  if (const auto total = static_cast<double>(pull.download().total()); total > 0) {
    const double kept = context_.tuning.memory_of_pulls;
    node_.unpacked_bytes = kept * node_.unpacked_bytes + total;
    node_.unpack_seconds = kept * node_.unpack_seconds + to_seconds(pull.measured.unpacked_for);
    node_.typical_size = kept * node_.typical_size + (1 - kept) * total;
  }
  return seen;
}

Observation Observer::look_at(Pull& pull, InspectionTime time, const Progress& progress,
                              Download::Claims& claims) {
  Measured& measured = pull.measured;
  Download& download = measured.download;
  if (!progress.visible) {
    download.skip_to(time.answered);
    return {.pull = &pull, .visible = false};
  }
  const bool had_opened = download.ever_opened_layer();
  const bool had_stepped = download.attempt_stepped();
  Observation seen{.pull = &pull, .news = download.update(time, progress, claims)};
  seen.first_step = !had_stepped && download.attempt_stepped();

  if (!had_opened && download.ever_opened_layer()) learn_setup(pull);
  learn_rates(pull, seen.news);
  for (const FirstByte& first : seen.news.first_bytes) {
    seen.resume_failed |= learn_resuming(pull, first);
  }
  for (const Layer& layer : download.layers()) {
    seen.downloaded += counter_.count(layer, pull.arrived_at, context_.now);
  }
  measured.downloaded += seen.downloaded;
  if (download.remaining() > 0) measured.present = false;  // The tag has moved.
  if (download.streams() > 0) measured.streamed_for += seen.news.elapsed;
  if (download.unpacking_for() > Duration{}) measured.unpacked_for += seen.news.elapsed;
  return seen;
}

void Observer::learn_setup(Pull& pull) const {
  if (!pull.running()) return;
  const Duration took = pull.download().requesting_for();
  pull.measured.setup = took;
  // A wait for a permit or a lock only ever adds to it, so the low values are the true ones.
  std::optional<Duration>& usual = pull.registry->path.setup;
  usual = std::min(took, usual ? *usual * 9 / 8 : took);
}

void Observer::learn_rates(const Pull& pull, const News& news) {
  Path& path = pull.registry->path;
  for (const Segment& segment : news.segments) {
    path.meter.add(segment);
    node_.meter.add(segment);
  }
  if (news.flushed_stream_rate <= 2 * path.capacity.stream_rate()) return;
  const double streams = std::max(1, path.streams);
  const Sample sample{.rate = *news.flushed_stream_rate * streams,
                      .streams = streams,
                      .length = std::chrono::seconds{1},
                      .rough = true,
                      .pulls = streams / context_.tuning.streams_per_pull + 1};
  path.capacity.add(context_.tuning, sample);
  if (sample.rate > node_.link.rate()) node_.link.add(context_.tuning, sample);
}

// A registry that ignores Range sends the bytes so far again, which shows as a silence.
bool Observer::learn_resuming(Pull& pull, const FirstByte& first) const {
  if (first.resumed_from < context_.tuning.least_telling_resume) {
    if (first.resumed_from == 0) pull.measured.first_byte = first.waited;
    return false;
  }
  const Duration replay = time_for(first.resumed_from, first.rate);
  const Duration waited = first.waited - pull.measured.first_byte -
                          time_for(first.resumed_from, context_.tuning.rehash_rate);
  Resuming& resuming = pull.registry->path.resuming;
  if (waited < replay / 3) {
    resuming = Resuming::works;
    pull.account.bytes_at_risk = 0;
  }
  if (waited <= replay / 2 + context_.tuning.lag_grace) return false;
  pull.account.lost_bytes += std::exchange(pull.account.bytes_at_risk, 0);
  return std::exchange(resuming, Resuming::fails) != Resuming::fails;
}

// containerd lets one pull at a time fetch or unpack a layer, and the others show nothing.
void Observer::find_blockers(std::span<Pull* const> running) const {
  node_.permits.assign(context_.now, running);
  std::unordered_map<std::string_view, PullId> holders;
  for (const Pull* pull : running) {
    if (!holds_locks(*pull)) continue;
    for (const Layer& layer : not_unpacked(*pull)) {
      if (layer.open || !holders.contains(layer.digest)) holders[layer.digest] = pull->id;
    }
  }
  for (Pull* pull : running) {
    Measured& measured = pull->measured;
    measured.layer_holder = {};
    for (const Layer& layer : holds_locks(*pull) ? std::span<Layer>{} : not_unpacked(*pull)) {
      const auto found = holders.find(layer.digest);
      if (found == holders.end()) continue;
      measured.layer_holder = found->second;
      break;
    }
    if (measured.awaits_permit || measured.layer_holder != PullId{}) {
      measured.download.excuse_silence();
    }
  }
}

void Observer::measure_link(std::span<const Report> reports, std::span<Pull* const> running) {
  struct Use {
    std::vector<Instant> open_since;
    int pulls = 0;
  };
  const Tuning& tuning = context_.tuning;
  std::map<Path*, Use> uses;
  std::vector<Instant> all;
  for (const Report& report : reports) uses[&report.pull->registry->path];
  for (const Pull* pull : running) {
    Use& use = uses[&pull->registry->path];
    if (pull->download().streams() > 0) ++use.pulls;
    for (const Layer& layer : pull->download().layers()) {
      if (layer.streams()) use.open_since.push_back(all.emplace_back(layer.since));
    }
  }
  int moving_registries = 0;
  for (const auto& [path, use] : uses) {
    path->streams = static_cast<int>(use.open_since.size());
    if (auto sample = path->meter.take(tuning, context_.now, use.open_since)) {
      sample->pulls = use.pulls * std::min(1.0, sample->streams / std::max(1, path->streams));
      path->capacity.add(tuning, *sample);
      if (!sample->rough) path->slower_than_link = slower_than_link(tuning, *sample, node_.link);
    }
    if (path->streams > 0 && path->capacity.known()) ++moving_registries;
  }
  node_.streams = static_cast<int>(all.size());
  if (const auto sample = node_.meter.take(tuning, context_.now, all)) {
    node_.link.add(tuning, *sample);
    if (moving_registries > 1 && node_.mixed_samples < tuning.mixed_samples) ++node_.mixed_samples;
  }
}

}  // namespace pulld::scheduler
