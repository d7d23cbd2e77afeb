#include "simulation/model/node.hpp"

#include <algorithm>

namespace pulld::simulation {
namespace {

using scheduler::Outcome;

constexpr int downloads_for_each_pull = 3;  // containerd 2 has shared permits instead.
constexpr int downloads_on_crio = 6;
// A pull that fetches no layer shows nothing of which layers it lacks, so its size takes longer.
constexpr int looks_to_size_while_blocked = 3;

}  // namespace

Node::Node(const Scenario& scenario)
    : scenario_{scenario},
      registries_{scenario},
      store_{scenario},
      downloads_{scenario, registries_} {}

Lease& Node::lease_for(Key key, std::size_t image) {
  const auto [entry, is_new] = leases_.try_emplace(key);
  Lease& lease = entry->second;
  if (!is_new) return lease;
  lease.image = image;
  for (const Stored* layer : store_.resolve(image, wall_).layers) {
    lease.inherited[layer] = layer->written;
  }
  return lease;
}

void Node::start(Key key, const Start& start) {
  Lease& lease = lease_for(key, start.image);
  if (const auto kept = kept_.find(start.image); start.leased && kept != kept_.end()) {
    for (Stored* stored : kept->second.held) lease.hold(*stored);
    if (lease.version == nullptr) lease.version = kept->second.version;
    kept->second.release();
    kept_.erase(kept);
  }
  for (Stored* stored : lease.held) {
    if (!start.from_zero || !stored->partial) continue;
    downloads_.finish_closing(*stored);
    if (stored->fetch_locked) continue;
    stored->empty();
    lease.inherited.erase(stored);
  }
  const Response response = registries_.resolve(start.image, start.credentials_expired, wall_);
  attempts_[key] = {.lease = &lease,
                    .leased = start.leased,
                    .fetcher = {.image = start.image},
                    .resolves_at = now_ + response.delay,
                    .refusal = response.error};
}

void Node::end(Key key, double delay) {
  const auto found = attempts_.find(key);
  if (found == attempts_.end()) return;
  const Attempt& attempt = found->second;
  downloads_.close(attempt.fetcher, delay);
  if (attempt.has_unpack_lock)
    attempt.version->layers[attempt.next_to_unpack]->unpack_locked = false;
  if (!attempt.leased) release(key, false);
  attempts_.erase(found);
}

void Node::stop(Key key) {
  end(key, scenario_.costs.cancel_time);
}

void Node::release(Key key, bool keep) {
  auto entry = leases_.extract(key);
  if (entry.empty()) return;
  if (keep) {
    const std::size_t image = entry.mapped().image;
    kept_.emplace(image, std::move(entry.mapped()));
  } else {
    entry.mapped().release();
  }
}

bool Node::knows_size(Lease& lease) const {
  const int needed = scenario_.inspections.looks_to_size;
  if (lease.sized || needed == 0 || lease.version->on_node) return true;
  if (!lease.version->config->committed) return false;
  const bool fetches = std::ranges::any_of(lease.version->layers, [&](const Stored* layer) {
    return !layer->unpacked && lease.holds(*layer);
  });
  return lease.looks++ >= (fetches ? needed : looks_to_size_while_blocked);
}

scheduler::LayerProgress Node::describe(const Lease& lease, const Stored& layer) const {
  const auto inherited = lease.inherited.find(&layer);
  return {.digest = layer.blob.digest,
          .size = static_cast<Bytes>(layer.blob.size),
          .offset = static_cast<Bytes>(layer.written),
          .inherited = static_cast<Bytes>(
              inherited == lease.inherited.end() ? 0 : std::min(inherited->second, layer.written)),
          .ingesting = layer.partial && lease.holds(layer),
          .partial = layer.partial,
          .idle = from_seconds(layer.partial ? now_ - layer.written_at : 0)};
}

scheduler::Staged Node::staged_by(const Attempt& attempt) {
  scheduler::Staged staged{
      .unpacking = attempt.unpacked.has_value(),
      .store_busy = attempt.version != nullptr && attempt.fetcher.streams == 0};
  for (const Stored* layer : attempt.opened) {
    staged.bytes += static_cast<Bytes>(layer->received);
    if (!layer->unpacked) staged.left_to_unpack += static_cast<Bytes>(layer->received);
    if (layer->received > 0 && !layer->committed) ++staged.streams;
  }
  return staged;
}

std::optional<scheduler::Progress> Node::inspect(Key key) {
  if (scenario_.runtime == Runtime::crio) {
    const auto attempt = attempts_.find(key);
    if (attempt == attempts_.end()) return std::nullopt;
    return scheduler::Progress{.pull = scheduler::PullId{key},
                               .staged = staged_by(attempt->second)};
  }
  const auto found = leases_.find(key);
  if (found == leases_.end()) return std::nullopt;
  Lease& lease = found->second;
  scheduler::Progress progress{.pull = scheduler::PullId{key}};
  for (const Stored* stored : lease.held) {
    progress.committed_blobs += stored->committed && !stored->blob.present ? 1 : 0;
    progress.fetching_metadata |= stored->partial && stored->blob.size == 0;
  }
  if (lease.version == nullptr) return progress;
  progress.sized = lease.sized = knows_size(lease);
  bool all_unpacked = progress.sized;
  for (const Stored* layer : lease.version->layers) {
    if (!progress.sized && (layer->unpacked || !lease.holds(*layer))) continue;
    progress.layers.push_back(describe(lease, *layer));
    all_unpacked &= layer->unpacked;
    progress.unpacked_layers += all_unpacked ? 1 : 0;
  }
  const auto attempt = attempts_.find(key);
  if (attempt == attempts_.end() || !attempt->second.unpacked) return progress;
  Attempt& running = attempt->second;
  if (now_ - running.measured_at >= scenario_.inspections.usage_period) {
    running.measured = *running.unpacked;
    running.measured_at = now_;
  }
  progress.unpacking_bytes = static_cast<Bytes>(running.measured);
  progress.unpacking_bytes_age = from_seconds(now_ - running.measured_at);
  return progress;
}

bool Node::step(Key key, Attempt& attempt, std::vector<Ending>& endings) {
  std::optional<Outcome> outcome = attempt.fetcher.error;
  if (any_covers(scenario_.outages, wall_)) {
    outcome = Outcome::runtime_away;
  } else if (now_ < attempt.resolves_at) {
    return false;
  } else if (attempt.refusal) {
    outcome = attempt.refusal;
  } else if (attempt.version == nullptr) {
    attempt.version = &store_.resolve(attempt.fetcher.image, wall_);
    registries_.resolved(attempt.fetcher.image);
  } else if (attempt.next_to_unpack == attempt.version->layers.size()) {
    outcome = Outcome::success;
    Store::add_image(*attempt.version);
  }
  if (!outcome) return attempt.has_metadata ? step_layers(attempt) : step_metadata(attempt);
  endings.push_back({key, *outcome, attempt.version != nullptr});
  end(key, 0);
  return true;
}

bool Node::step_metadata(Attempt& attempt) {
  const Version& version = *attempt.version;
  for (Stored* stored : {version.manifest, version.config}) {
    if (stored->fetch_locked) return false;
    attempt.lease->hold(*stored);
    if (!stored->committed) {
      downloads_.open(attempt.fetcher, *stored,
                      stored == version.manifest ? Content::manifest : Content::config);
      return true;
    }
    attempt.lease->version = &version;
  }
  attempt.has_metadata = true;
  return true;
}

double Node::disk_use() const {
  double sum = store_.disk_use();
  for (const auto& [id, attempt] : attempts_) {
    sum += scenario_.disk.expansion * attempt.unpacked.value_or(0);
  }
  return sum;
}

bool Node::step_layers(Attempt& attempt) {
  Stored& layer = *attempt.version->layers[attempt.next_to_unpack];
  if (layer.unpacked || attempt.unpacked >= layer.blob.size) {
    attempt.lease->hold(layer);
    layer.unpacked = true;
    layer.unpack_locked = attempt.has_unpack_lock = false;
    attempt.unpacked.reset();
    ++attempt.next_to_unpack;
    return true;
  }
  // Nothing is fetched until the pull holds the lock on its lowest missing layer.
  if (!layer.unpack_locked) {
    layer.unpack_locked = attempt.has_unpack_lock = attempt.fetches_layers = true;
  }
  if (attempt.has_unpack_lock && layer.committed && !attempt.unpacked) {
    attempt.lease->hold(layer);
    attempt.unpacked = attempt.measured = 0;
    attempt.measured_at = now_;
  }
  return attempt.fetches_layers && open_layers(attempt);
}

bool Node::open_layers(Attempt& attempt) {
  const auto& layers = attempt.version->layers;
  const int most = scenario_.runtime == Runtime::containerd_2 ? 1000
                   : scenario_.runtime == Runtime::crio       ? downloads_on_crio
                                                              : downloads_for_each_pull;
  bool opened = false;
  for (auto i = attempt.next_to_unpack; i < layers.size() && attempt.fetcher.streams < most; ++i) {
    if (layers[i]->committed || layers[i]->fetch_locked) continue;
    attempt.lease->hold(*layers[i]);
    if (std::ranges::count(attempt.opened, layers[i]) == 0) attempt.opened.push_back(layers[i]);
    downloads_.open(attempt.fetcher, *layers[i],
                    i + 1 == layers.size() ? Content::top_layer : Content::lower_layer);
    opened = true;
  }
  return opened;
}

double Node::unpack_rate() const {
  const auto unpacks = std::ranges::count_if(
      attempts_, [](const auto& entry) { return entry.second.unpacked.has_value(); });
  return scenario_.unpack_rate *
         std::min(1.0, scenario_.cores / std::max(1.0, 2.0 * static_cast<double>(unpacks)));
}

double Node::next_step() {
  double next = downloads_.plan();
  const double rate = unpack_rate();
  for (const auto& [key, attempt] : attempts_) {
    if (attempt.resolves_at > now_) next = std::min(next, attempt.resolves_at);
    if (!attempt.unpacked) continue;
    const double size = attempt.version->layers[attempt.next_to_unpack]->blob.size;
    next = std::min(next, now_ + (size - *attempt.unpacked) / rate + 1e-6);
  }
  return next;
}

double Node::settle(std::vector<Ending>& endings) {
  for (const Period& hang : scenario_.hangs) {
    if (hang.covers(wall_)) return hang.to;
  }
  for (bool changed = true; changed;) {
    changed = downloads_.step(wall_);
    for (auto attempt = attempts_.begin(); attempt != attempts_.end();) {
      auto& [key, state] = *attempt++;
      changed |= step(key, state, endings);
    }
  }
  double next = wall_ + (next_step() - now_) + 1e-9;
  for (const auto* periods : {&scenario_.hangs, &scenario_.outages}) {
    for (const Period& period : *periods) {
      if (period.from > wall_) next = std::min(next, period.from);
    }
  }
  return next;
}

void Node::advance_to(double time) {
  const double seconds = any_covers(scenario_.hangs, wall_) ? 0 : time - wall_;
  wall_ = time;
  if (seconds == 0) return;
  const double unpacked = unpack_rate() * seconds;
  for (auto& [key, attempt] : attempts_) {
    if (attempt.unpacked) *attempt.unpacked += unpacked;
  }
  now_ += seconds;
  downloads_.advance_to(now_);
}

}  // namespace pulld::simulation
