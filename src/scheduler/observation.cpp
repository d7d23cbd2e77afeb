#include "observation.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "stalls.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

// A cancel takes a moment to reach the registry client and flush its buffers.
constexpr Duration flush_time = 100ms;

struct Look {
  Pull* pull;
  Duration elapsed;
  News news;
};

Duration inspection_interval(const State& state) {
  if (!state.runtime.traits.shows_progress) return 1s;  // Only for the I/O pressure.
  const auto lively = [](const Pull* pull) { return pull->silence() < step_aside_after + 1s; };
  Duration interval = 50ms;
  if (std::ranges::none_of(state.running, lively) && state.just_stopped.empty()) {
    interval = 500ms;
  } else if (state.pulls.size() == 1 && state.now - state.pulls.begin()->second.placed_at > 2s) {
    interval = 250ms;
  }
  return std::max<Duration>(interval, 5ms * state.running.size());
}

void note_size(State& state, Pull& pull) {
  const Download& download = pull.download;
  state.emit(pull, event::Sized{download.total(), download.remaining()});
  if (download.total() > 0) state.sizes.remember(pull.image, download.total());
}

void note_setup(Registry& registry, Duration took) {
  // Waits for a permit or a lock only ever add to it, so the low values are the true ones.
  registry.setup = std::min(took, registry.setup ? *registry.setup * 9 / 8 : took);
}

double pulls_served(const State& state, const Registry& registry) {
  return static_cast<double>(std::ranges::count_if(state.running, [&](const Pull* pull) {
    return pull->registry == &registry && pull->download.served_streams() > 0;
  }));
}

void note_rates(State& state, Pull& pull, const News& news) {
  Registry& registry = *pull.registry;
  for (const auto& segment : news.segments) {
    registry.meter.add(segment);
    state.meter.add(segment);
  }
  if (news.flushed_stream_rate > 2 * registry.capacity.stream_rate()) {
    const double streams = std::max(1, registry.streams + pull.download.open_streams());
    const Sample sample{.rate = *news.flushed_stream_rate * streams,
                        .streams = streams,
                        .length = 1s,
                        .rough = true,
                        .pulls = pulls_served(state, registry) + 1};
    registry.capacity.add(sample);
    if (sample.rate > state.link.rate()) state.link.add(sample);
  }
  if (!news.range_honoured) return;
  state.learn_range(pull, *news.range_honoured ? RangeSupport::honoured : RangeSupport::ignored);
}

Look take_look(State& state, Pull& pull, const Progress& progress, Download::Claims& claims) {
  Download& download = pull.download;
  const bool was_sized = download.sized();
  const bool had_opened = download.ever_opened_layer();
  // Rounds in which it could not be seen, as while the runtime hung, are not held against it.
  const Duration unseen = std::max(state.inspected_at - download.looked_at(), Duration{});
  pull.health.active_at = std::min(pull.health.active_at + unseen, state.now);
  const Duration elapsed = state.now - download.looked_at() - unseen;
  Look look{&pull, elapsed, download.update(state.now, progress, claims)};

  if (!was_sized && download.sized()) note_size(state, pull);
  if (!had_opened && download.ever_opened_layer() && pull.attempts == 1) {
    note_setup(*pull.registry, state.now - pull.placed_at);
  }
  note_rates(state, pull, look.news);
  state.credit(pull, state.layers.update(pull.id, download.layers()));
  state.rerank(pull, [&] {
    if (download.sized()) pull.work = state.layers.share(pull.id);
    if (download.remaining() > 0) pull.present = false;  // The tag has moved.
    if (look.news.progressed) pull.served_at = state.now;
  });
  if (!download.only_unpacking()) {
    pull.unpacking_since.reset();
  } else if (pull.running() && !pull.unpacking_since) {
    pull.unpacking_since = state.now;
    state.emit(pull, event::Unpacking{});
  }
  return look;
}

// containerd lets one pull at a time fetch or unpack a layer, and the others show nothing.
void find_layer_holders(State& state) {
  std::unordered_map<std::string_view, PullId> holders;
  const auto for_each_pending = [](const Pull& pull, auto visit) {
    const auto& layers = pull.download.layers();
    for (auto i = static_cast<std::size_t>(pull.download.unpacked_layers()); i < layers.size();
         ++i) {
      visit(layers[i]);
    }
  };
  const auto works = [](const Pull& pull) {
    return pull.download.open_streams() > 0 || pull.download.only_unpacking();
  };
  for (const Pull* pull : state.running) {
    if (!works(*pull)) continue;
    for_each_pending(*pull, [&](const Layer& layer) {
      if (layer.open || !holders.contains(layer.digest)) holders[layer.digest] = pull->id;
    });
  }
  for (Pull* pull : state.running) {
    PullId holder{};
    for_each_pending(*pull, [&](const Layer& layer) {
      const auto found = holders.find(layer.digest);
      if (holder == PullId{} && found != holders.end()) holder = found->second;
    });
    pull->health.layer_holder = holder;
    if (holder != PullId{} && !works(*pull)) {
      set_blocker(state.now, *pull, Blocker::shared_layer);
    } else if (pull->health.blocker == Blocker::shared_layer) {
      set_blocker(state.now, *pull, Blocker::none);
    }
  }
}

// The link had room to spare, or other connections got far more of it.
bool below_share(const Sample& own, const Capacity& link) {
  if (!link.known()) return false;
  const Sample& all = link.latest();
  return all.rate < 0.85 * link.rate() || 2 * own.rate / own.streams < all.rate / all.streams;
}

void measure_link(State& state) {
  std::vector<Instant> all;
  std::map<Registry*, std::vector<Instant>> by_registry;
  int moving_registries = 0;
  for (const Pull* pull : state.running) {
    auto& own = by_registry[pull->registry];
    for (const auto& layer : pull->download.layers()) {
      if (layer.served()) own.push_back(layer.since);
    }
  }
  for (auto& [host, registry] : state.registries) {
    const auto found = by_registry.find(&registry);
    const auto open = found == by_registry.end() ? std::span<Instant>{} : found->second;
    registry.streams = static_cast<int>(open.size());
    if (auto sample = registry.meter.take(state.now, open)) {
      sample->pulls = pulls_served(state, registry) *
                      std::min(1.0, sample->streams / std::max(1, registry.streams));
      registry.capacity.add(*sample);
      if (!sample->rough) registry.limits_itself = below_share(*sample, state.link);
    }
    if (!open.empty() && registry.capacity.known()) ++moving_registries;
    all.insert(all.end(), open.begin(), open.end());
  }
  state.streams = static_cast<int>(all.size());
  if (const auto sample = state.meter.take(state.now, all)) {
    state.link.add(*sample);
    if (moving_registries > 1 && state.mixed_samples < 100) ++state.mixed_samples;
  }
}

}  // namespace

void request_inspection(State& state) {
  const bool useful = state.runtime.traits.shows_progress || state.policy.adaptive;
  if (state.inspecting || !useful || (state.running.empty() && state.just_stopped.empty())) return;
  const Instant busy_since = state.running.empty() ? Instant{} : state.running.front()->placed_at;
  const Instant due = std::max(state.inspected_at, busy_since) + inspection_interval(state);
  if (state.now < due) return state.wake_at(due);

  Inspect inspect;
  if (state.runtime.traits.shows_progress) {
    for (const Pull* pull : state.running) inspect.pulls.push_back(pull->id);
  }
  std::erase_if(state.just_stopped, [&](const auto& stopped) {
    if (state.now - stopped.second < flush_time) return false;
    inspect.pulls.push_back(stopped.first);
    return true;
  });
  state.inspecting = true;
  state.effects.emplace_back(std::move(inspect));
}

void absorb(State& state, const std::vector<Progress>& round) {
  std::vector<Look> looks;
  Download::Claims claims;
  const Pull* newcomer = nullptr;
  for (const Progress& progress : round) {
    Pull* pull = state.find(progress.pull);
    if (pull == nullptr) continue;
    pull->health.visible = progress.visible;
    if (!progress.visible) continue;
    Look look = take_look(state, *pull, progress, claims);
    if (look.news.metadata_arrived && pull->running()) newcomer = pull;
    looks.push_back(std::move(look));
  }
  state.permits.learn(state.now, state.inspected_at, state.running, newcomer);
  state.permits.assign(state.now, state.running);
  find_layer_holders(state);
  measure_link(state);
  for (const Look& look : looks) assess(state, *look.pull, look.news, look.elapsed);
}

}  // namespace pulld::scheduler
