#include "observer.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "disk_needs.hpp"
#include "estimates.hpp"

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
  if (own.rough || all.rough) {
    return own.length > tuning.moment &&
           std::max(own.rate, all.rate) < tuning.rough_room * link.rate();
  }
  return all.rate < tuning.link_has_room * link.rate() ||
         2 * own.rate / own.streams < all.rate / all.streams;
}

// What a stop wrote out may have come long before it, if the connection had gone silent.
bool shows_rate(const Estimates& estimates, const Pull& pull, const Step& flushed) {
  const bool is_late =
      estimates.node().link.known() && flushed.took > estimates.longest_fair_step();
  return flushed.bytes > 0 && !is_late && !(pull.stalled() && pull.download().ever_stepped());
}

// A long first step may be a slow path, or a cold cache's wait before its first byte. Until
// something else has measured the registry, a step that the link does not explain is held back from
// the news for a moment. It is dropped if a quick step follows in that time.
void confirm_first_steps(const Estimates& estimates, Pull& pull, News& news) {
  const Context& context = estimates.context();
  for (Segment& segment : news.segments) {
    if (estimates.node().link.known() && segment.to - segment.from <= estimates.longest_fair_step())
      segment.long_first = false;
  }
  std::optional<Unconfirmed>& held = pull.measured.unconfirmed;
  if (held && context.now >= held->until) {
    news.segments.insert(news.segments.end(), held->segments.begin(), held->segments.end());
    if (held->first_step) news.first_step = held->first_step;
    held.reset();
  } else if (pull.registry->path.capacity.known()) {
    held.reset();
  } else if (!std::ranges::all_of(news.segments, &Segment::long_first)) {
    held.reset();
    if (std::erase_if(news.segments, std::mem_fn(&Segment::long_first)) > 0)
      news.first_step.reset();
  } else if (!news.segments.empty()) {
    const Duration took = news.segments.front().to - news.segments.front().from;
    const auto first_step = std::exchange(news.first_step, {});
    const Duration patience =
        std::min(scaled(took, 1 / context.tuning.lag_factor), context.tuning.trial);
    if (!held) held = {context.now + patience, {}, first_step};
    held->segments.insert(held->segments.end(), news.segments.begin(), news.segments.end());
    news.segments.clear();
  }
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

void Observer::observe_disk(const DiskSpace& disk, std::span<Pull* const> running) {
  node_.disk = disk;
  for (Pull* pull : running) {
    auto& since = pull->measured.short_of_space_since;
    const bool is_short = least_need(context_.tuning, disk, *pull) > disk.free;
    since = is_short ? std::optional{since.value_or(context_.now)} : std::nullopt;
  }
}

std::vector<Observation> Observer::observe(InspectionTime time, std::span<const Report> reports,
                                           std::span<Pull* const> running) {
  std::vector<Observation> round;
  Download::Claims claims;
  const Pull* newcomer = nullptr;
  time.streams = node_.moving_streams;
  for (const auto& [pull, progress] : reports) {
    round.push_back(look_at(*pull, time, *progress, claims));
    const News& news = round.back().news;
    if (news.metadata_arrived && pull->running()) newcomer = pull;
    if (news.flushed && shows_rate({context_, node_}, *pull, *news.flushed))
      learn_from_step(*pull, *news.flushed, running);
    if (news.first_step && !node_.link.known()) learn_from_step(*pull, *news.first_step, running);
  }
  // The order of requests is known only from two whole inspections in a row.
  const bool whole = std::ranges::all_of(round, &Observation::visible);
  const auto last = std::exchange(last_round_, whole ? std::optional{context_.now} : std::nullopt);
  if (whole && last) node_.permits.learn(context_, *last, running, newcomer);
  find_blockers(running);
  measure_link(reports, running);
  measure_staged_traffic(running);
  return round;
}

Observation Observer::observe_end(Pull& pull, const AttemptResult& result) {
  Observation seen{.pull = &pull};
  if (result.progress) {
    Download::Claims claims;
    seen = look_at(pull, {context_.now, context_.now}, *result.progress, claims);
  }
  if (result.outcome != Outcome::success) return seen;

  if (const Duration ran = context_.now - pull.placed_at; ran > Duration{}) {
    node_.staged.note_success(static_cast<double>(pull.download().staged_bytes()) /
                              to_seconds(ran));
  }
  // The last inspection may have failed.
  for (Layer layer : pull.download().layers()) {
    layer.offset = layer.size;
    const Bytes rest = counter_.count(layer, pull.arrived_at, context_.now);
    seen.downloaded += rest;
    pull.measured.downloaded += rest;
  }
  learn_from_total(pull);
  if (const auto total = static_cast<double>(pull.download().total()); total > 0) {
    const double kept = context_.tuning.memory_of_pulls;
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
  Observation seen{.pull = &pull,
                   .news = progress.staged
                               ? download.update(context_.tuning, time, *progress.staged)
                               : download.update(time, progress, claims)};
  seen.downloaded = seen.news.staged;
  seen.first_step = !had_stepped && download.attempt_stepped();

  if (!had_opened && download.ever_opened_layer()) learn_setup(pull);
  confirm_first_steps({context_, node_}, pull, seen.news);
  learn_rates(pull, seen.news);
  if (seen.first_step && pull.attempts.blames_resuming && !download.resumes()) {
    seen.resume_failed =
        std::exchange(pull.registry->path.resuming, Resuming::fails) != Resuming::fails;
  }
  for (const FirstByte& first : seen.news.first_bytes) {
    seen.resume_failed |= learn_resuming(pull, first);
  }
  if (seen.resume_failed) pull.registry->path.failed_to_resume_at = context_.now;
  for (const Layer& layer : download.layers()) {
    seen.downloaded += counter_.count(layer, pull.arrived_at, context_.now);
  }
  measured.downloaded += seen.downloaded;
  measured.refetched += seen.news.refetched;
  learn_from_total(pull);
  if (seen.news.flushed) measured.flushed_nothing = seen.news.flushed->bytes == 0;
  if (download.remaining() > 0) measured.present = false;  // The tag has moved.
  if (download.streams() > 0) measured.streamed_for += seen.news.elapsed;
  if (const auto& unpacked = seen.news.unpacked) {
    const double kept = context_.tuning.memory_of_pulls;
    node_.unpack_measured = true;
    node_.unpacked_bytes = kept * node_.unpacked_bytes + static_cast<double>(unpacked->bytes);
    node_.unpack_seconds = kept * node_.unpack_seconds + to_seconds(unpacked->took);
  }
  return seen;
}

void Observer::note_shared_layers(Pull& paused) const {
  Download& download = paused.measured.download;
  for (Layer& layer : download.layers()) {
    if (layer.remaining() > 0 && counter_.is_complete(layer, paused.arrived_at)) {
      download.complete(layer);
    }
  }
}

void Observer::learn_setup(Pull& pull) const {
  if (!pull.running()) return;
  const Duration took = pull.download().requesting_for();
  if (pull.download().vagueness() > std::max(took / 4, context_.tuning.moment)) return;
  pull.measured.setup = took;
  // A wait for a permit or a lock only ever adds to it, so the low values are the true ones.
  std::optional<Duration>& usual = pull.registry->path.setup;
  usual = std::min(took, usual ? *usual * 9 / 8 : took);
}

void Observer::learn_rates(const Pull& pull, const News& news) {
  Path& path = pull.registry->path;
  for (const Segment& segment : news.segments) {
    const double most = 2 * node_.link.rate() * to_seconds(segment.to - segment.from);
    if (segment.inferred && node_.link.known() && static_cast<double>(segment.bytes) > most)
      continue;
    path.meter.add(segment);
    node_.meter.add(segment);
  }
}

// Bytes that come between two inspections make no steps, yet they show the least that a path can
// do.
void Observer::learn_from_total(const Pull& pull) {
  const Tuning& tuning = context_.tuning;
  const Duration ran = context_.now - pull.placed_at;
  if (!pull.running() || pull.attempts.count > 1 || ran <= Duration{} ||
      pull.download().staging() ||
      pull.measured.downloaded <= tuning.streams_per_pull * step_bytes) {
    return;
  }
  const double streams = std::clamp<double>(static_cast<double>(pull.download().layers().size()), 1,
                                            tuning.streams_per_pull);
  const Sample sample{.rate = static_cast<double>(pull.measured.downloaded) / to_seconds(ran),
                      .streams = streams,
                      .length = ran,
                      .rough = true,
                      .pulls = 1};
  // Most of its time may have been a wait for the first byte. If the link is this slow, steps show
  // it.
  if (!pull.registry->path.capacity.known() && sample.rate < tuning.crawl_rate) return;
  for (Capacity* capacity : {&pull.registry->path.capacity, &node_.link}) {
    if (sample.rate > 2 * capacity->rate()) capacity->add(tuning, sample);
  }
}

// Until their own steps show more, the other streams are taken to be as fast as this one.
void Observer::learn_from_step(const Pull& pull, const Step& step, std::span<Pull* const> running) {
  Path& own = pull.registry->path;
  if (step.rate() <= 2 * own.capacity.stream_rate()) return;
  double pulls = pull.running() ? 0 : 1;
  double all = pulls * std::clamp<double>(static_cast<double>(pull.download().layers().size()), 1,
                                          context_.tuning.streams_per_pull);
  std::map<Path*, double> streams{{&own, all}};
  for (const Pull* other : running) {
    streams[&other->registry->path] += other->download().streams();
    all += other->download().streams();
    pulls += other->download().streams() > 0 ? 1 : 0;
  }
  if (all == 0) return;
  const auto add = [&](Capacity& capacity, double share, bool borrowed) {
    const double sharers =
        std::max(1.0, share * std::min(all, to_seconds(step.took) / to_seconds(step.share)));
    capacity.add(context_.tuning, {.rate = step.rate() * sharers,
                                   .streams = sharers,
                                   .length = std::chrono::seconds{1},
                                   .rough = step.took < context_.tuning.moment ||
                                            sharers < context_.tuning.near_capacity * share * all,
                                   .pulls = share * pulls * std::min(1.0, sharers / (share * all)),
                                   .borrowed = borrowed});
  };
  for (const auto& [path, count] : streams) {
    if (count == 0 || (path != &own && path->capacity.known())) continue;
    add(path->capacity, count / all, path != &own);
  }
  add(node_.link, 1, false);
}

// A registry that ignores Range sends the bytes so far again, which shows as a silence.
bool Observer::learn_resuming(Pull& pull, const FirstByte& first) const {
  if (first.resumed_from < context_.tuning.least_telling_resume) {
    if (first.resumed_from == 0) pull.measured.first_byte = first.least;
    return false;
  }
  const Duration replay = time_for(first.resumed_from, first.rate);
  const Duration usual = pull.registry->path.setup_time(context_.tuning) / 2 +
                         pull.measured.first_byte +
                         time_for(first.resumed_from, context_.tuning.rehash_rate);
  Resuming& resuming = pull.registry->path.resuming;
  if (first.most - usual < replay / 3) {
    resuming = Resuming::works;
    pull.account.bytes_at_risk = 0;
  }
  const Duration waited = first.least - usual;
  // A very short or a far longer wait has other causes.
  if (waited <= std::max(replay / 2, context_.tuning.lag_grace) ||
      waited > scaled(replay, context_.tuning.lag_factor))
    return false;
  pull.account.lost_bytes += std::exchange(pull.account.bytes_at_risk, 0);
  if (first.resumes_pause) pull.measured.refetched += first.resumed_from;
  return std::exchange(resuming, Resuming::fails) != Resuming::fails;
}

// containerd lets one pull at a time fetch or unpack a layer, and the others show nothing.
void Observer::find_blockers(std::span<Pull* const> running) const {
  node_.permits.assign(context_, running);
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
      measured.met_lock = true;
      break;
    }
    if (measured.awaits_permit || measured.layer_holder != PullId{} || pull->awaits_store()) {
      measured.download.excuse_silence();
    }
  }
}

void Observer::measure_staged_traffic(std::span<Pull* const> running) {
  double rate = 0;
  int streams = 0;
  for (const Pull* pull : running) {
    const auto& staging = pull->download().staging();
    if (!staging || staging->sustained_rate() == 0) continue;
    rate += staging->sustained_rate();
    streams += staging->seen().streams;
  }
  node_.staged.update(context_.tuning, context_.now, rate, streams);
}

void Observer::measure_link(std::span<const Report> reports, std::span<Pull* const> running) {
  struct Use {
    std::vector<Instant> open_since;
    int pulls = 0;
    bool moves = false;
  };
  const Tuning& tuning = context_.tuning;
  std::map<Path*, Use> uses;
  std::vector<Instant> all;
  node_.moving_streams = 0;
  for (const Report& report : reports) uses[&report.pull->registry->path];
  for (const Pull* pull : running) {
    Use& use = uses[&pull->registry->path];
    if (pull->download().streams() > 0) ++use.pulls;
    use.moves |= pull->uses_link() && pull->download().attempt_stepped();
    if (pull->uses_link()) node_.moving_streams += pull->download().streams();
    for (const Layer& layer : pull->download().layers()) {
      if (!layer.streams()) continue;
      for (auto* open : {&use.open_since, &all}) {
        open->insert(open->end(), layer.connections, layer.since);
      }
    }
  }
  int moving_registries = 0;
  int pulls = 0;
  for (const auto& [path, use] : uses) {
    path->streams = static_cast<int>(use.open_since.size());
    if (auto sample = path->meter.take(tuning, context_.now, use.open_since)) {
      sample->pulls = use.pulls * std::min(1.0, sample->streams / std::max(1, path->streams));
      path->capacity.add(tuning, *sample);
      if (slower_than_link(tuning, *sample, node_.link)) path->left_room_for += sample->length;
      path->limits_itself = path->left_room_for >= tuning.capped_after;
    }
    pulls += use.pulls;
    if (use.moves) ++moving_registries;
  }
  node_.streams = static_cast<int>(all.size());
  if (auto sample = node_.meter.take(tuning, context_.now, all)) {
    sample->registries = moving_registries;
    sample->pulls = pulls * std::min(1.0, sample->streams / std::max(1, node_.streams));
    node_.link.add(tuning, *sample);
  }
}

}  // namespace pulld::scheduler
