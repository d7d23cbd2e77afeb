#include "tracker.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "pulld/base/limits.hpp"

namespace pulld::runtime {
namespace {

// An ingest vanishes a moment before its blob appears.
constexpr int lookups_after_ingest = 3;
// containerd passes over present layers in milliseconds. Longer means that it waits for a lock.
constexpr int looks_until_blocked = 3;

bool is_extraction(const Snapshot& snapshot) {
  return snapshot.key.starts_with("extract-");
}

std::string chain_id(const Snapshot& snapshot) {
  return snapshot.key.substr(snapshot.key.rfind(' ') + 1);
}

bool lists(const image::Manifest& manifest, const std::string& digest) {
  return std::any_of(manifest.layers.begin(), manifest.layers.end(),
                     [&digest](const image::Layer& layer) { return layer.digest == digest; });
}

}  // namespace

void Tracker::see(Holdings holdings, std::shared_ptr<const Ingests> ingests) {
  track_snapshots(holdings);
  holdings_ = std::move(holdings);
  ingests_ = std::move(ingests);
  asked_.clear();
  for (const auto& [digest, kind] : holdings_.ingests) {
    const auto ingest = ingests_->find(digest);
    if (sized_ || kind != IngestKind::layer || ingest == ingests_->end()) continue;
    layers_.try_emplace(digest, Layer{.size = ingest->second.total, .lookups_left = 0});
    if (std::count(loose_layers_.begin(), loose_layers_.end(), digest) == 0) {
      loose_layers_.push_back(digest);
    }
  }
  for (auto& [digest, layer] : layers_) track_ingest(digest, layer);
}

// Every attempt makes a new snapshot to unpack into, and may leave its old one behind.
void Tracker::track_snapshots(const Holdings& next) {
  earlier_snapshots_ = std::move(holdings_.snapshots);
  for (const Snapshot& snapshot : next.snapshots) {
    if (is_extraction(snapshot) && !earlier_snapshots_.contains(snapshot)) {
      extractions_[chain_id(snapshot)] = {.snapshot = snapshot};
    }
  }
  std::erase_if(extractions_, [&next](const auto& entry) {
    const Snapshot& snapshot = entry.second.snapshot;
    return !next.snapshots.contains(snapshot) ||
           next.snapshots.contains({snapshot.snapshotter, entry.first});
  });
}

void Tracker::track_ingest(const std::string& digest, Layer& layer) {
  const auto ingest = ingests_->find(digest);
  const bool was_ingesting = std::exchange(layer.ingesting, ingest != ingests_->end());
  if (layer.ingesting) {
    const bool moved = layer.ingest && layer.ingest->offset != ingest->second.offset;
    if (moved) follow_tag(digest);
    // The blob that was found has been collected since.
    if (!was_ingesting) layer.found = false;
    layer.ingest = ingest->second;
  } else if (was_ingesting) {
    layer.lookups_left = lookups_after_ingest;
  } else if (layer.lookups_left == 0 && !holdings_.ingests.contains(digest)) {
    layer.ingest.reset();
  }
}

std::vector<std::string> Tracker::lookups() const {
  std::vector<std::string> digests;
  for (const std::string& digest : holdings_.blobs) {
    if (!strangers_.contains(digest) && !is_accounted_for(digest)) digests.push_back(digest);
  }
  if (!versions_.empty() && !sized_ && layer_blobs() == LayerBlobs::unknown) {
    digests.push_back(versions_[current_].digest);
  }
  for (const auto& [digest, layer] : layers_) {
    if (layer.lookups_left > 0 && !has_blob(digest)) digests.push_back(digest);
  }
  std::erase_if(digests, [this](const std::string& digest) { return asked_.contains(digest); });
  return digests;
}

void Tracker::learn_info(const std::string& digest, std::optional<BlobInfo> info) {
  asked_.insert(digest);
  if (const auto layer = layers_.find(digest); layer != layers_.end()) {
    layer->second.found = info.has_value();
    layer->second.lookups_left = info ? 0 : std::max(0, layer->second.lookups_left - 1);
  } else if (info) {
    strangers_[digest].info = *info;
  }
}

std::optional<std::string> Tracker::next_read() const {
  // Labelled manifests first. Each manifest that is read accounts for its config and layers.
  std::optional<std::tuple<bool, Bytes, std::string>> best;
  for (const auto& [digest, stranger] : strangers_) {
    if (stranger.read || stranger.info.size > limits::manifest_bytes) continue;
    if (is_accounted_for(digest)) continue;
    const std::tuple rank{stranger.info.layer_blobs == LayerBlobs::unknown, stranger.info.size,
                          digest};
    if (!best || rank < *best) best = rank;
  }
  if (!best) return std::nullopt;
  return std::get<std::string>(*best);
}

void Tracker::learn_content(const std::string& digest, std::string_view content) {
  strangers_[digest].read = true;
  auto manifest = image::parse_manifest(content);
  if (!manifest) return;
  for (const image::Layer& listed : manifest->layers) {
    const auto [entry, is_new] = layers_.try_emplace(listed.digest);
    entry->second.size = listed.size;
    if (is_new) track_ingest(listed.digest, entry->second);
  }
  versions_.push_back({digest, std::move(*manifest)});
  use_version(versions_.size() - 1);
}

void Tracker::use_version(std::size_t index) {
  current_ = index;
  if (versions_.size() > 1) stale_snapshots_ = earlier_snapshots_;
  position_ = {};
  looks_at_position_ = 0;
  skipped_ = 0;
}

// A tag that moves back brings no new manifest; only the layers being fetched give it away.
void Tracker::follow_tag(const std::string& moving_layer) {
  if (versions_.size() < 2 || !holdings_.ingests.contains(moving_layer)) return;
  if (lists(versions_[current_].manifest, moving_layer)) return;
  for (std::size_t index = 0; index < versions_.size(); ++index) {
    if (lists(versions_[index].manifest, moving_layer)) return use_version(index);
  }
}

// containerd fetches every layer from the first one that has no snapshot, so all before that one
// have theirs. It opens those ingests at once and in any order, hence the wait for a second look.
void Tracker::track_position() {
  const image::Manifest& manifest = versions_[current_].manifest;
  Position position{.has_config = holdings_.blobs.contains(manifest.config_digest)};
  for (const Snapshot& snapshot : holdings_.snapshots) {
    if (!is_extraction(snapshot) && !stale_snapshots_.contains(snapshot)) ++position.snapshots;
  }
  for (std::size_t index = 0; index < manifest.layers.size() && !position.first_fetched; ++index) {
    const std::string& digest = manifest.layers[index].digest;
    if (holdings_.blobs.contains(digest) || holdings_.ingests.contains(digest) ||
        layers_.at(digest).ingest) {
      position.first_fetched = index;
    }
  }
  const bool fetches = std::any_of(
      manifest.layers.begin(), manifest.layers.end(), [this](const image::Layer& layer) {
        return holdings_.blobs.contains(layer.digest) || holdings_.ingests.contains(layer.digest);
      });
  if (!fetches) position.first_fetched.reset();

  const bool confirmed = position.first_fetched == position_.first_fetched;
  const std::size_t first = position.first_fetched.value_or(0);
  if (first < skipped_ || (first > skipped_ && confirmed)) {
    skipped_ = first;
    // Later versions add the snapshots that they pass over to the lease; 1.6 does not.
    skipped_are_leased_ = position.snapshots >= skipped_;
  }
  const bool moved = position.has_config != position_.has_config || !confirmed ||
                     (!position.first_fetched && position.snapshots != position_.snapshots);
  looks_at_position_ = moved ? 0 : looks_at_position_ + 1;
  position_ = position;
}

std::size_t Tracker::unpacked() const {
  const std::size_t count = skipped_are_leased_ ? std::max(skipped_, position_.snapshots)
                                                : skipped_ + position_.snapshots;
  return std::min(count, versions_[current_].manifest.layers.size());
}

bool Tracker::has_blob(const std::string& digest) const {
  return holdings_.blobs.contains(digest) || layers_.at(digest).found;
}

bool Tracker::is_accounted_for(const std::string& digest) const {
  return layers_.contains(digest) ||
         std::any_of(versions_.begin(), versions_.end(), [&digest](const Version& version) {
           return version.manifest.config_digest == digest;
         });
}

LayerBlobs Tracker::layer_blobs() const {
  return strangers_.at(versions_[current_].digest).info.layer_blobs;
}

// Where blobs are discarded, a present layer shows only once containerd has passed over it.
bool Tracker::knows_what_is_missing() const {
  const auto& layers = versions_[current_].manifest.layers;
  const auto present = [this](const image::Layer& layer) { return has_blob(layer.digest); };
  if (layer_blobs() == LayerBlobs::kept || std::all_of(layers.begin(), layers.end(), present)) {
    return true;
  }
  return position_.has_config &&
         looks_at_position_ >= (position_.first_fetched ? 1 : looks_until_blocked);
}

scheduler::LayerProgress Tracker::describe(const std::string& digest, bool has_snapshot,
                                           WallTime now) const {
  const Layer& layer = layers_.at(digest);
  scheduler::LayerProgress progress{.digest = digest, .size = layer.size};
  if (has_snapshot || has_blob(digest)) {
    progress.offset = layer.size;
  } else if (layer.ingest) {
    // Without a manifest the size may be unknown.
    if (!sized_) progress.size = std::max(layer.size, layer.ingest->offset);
    progress.offset = std::min(layer.ingest->offset, progress.size);
    progress.ingesting = holdings_.ingests.contains(digest);
    progress.idle = std::max<Duration>(now - layer.ingest->updated_at, Duration::zero());
  }
  return progress;
}

scheduler::Progress Tracker::report(WallTime now) {
  if (!versions_.empty()) {
    track_position();
    sized_ = sized_ || knows_what_is_missing();
  }
  scheduler::Progress progress{.sized = sized_,
                               .committed_blobs = static_cast<int>(holdings_.blobs.size())};
  for (const auto& [digest, kind] : holdings_.ingests) {
    if (kind == IngestKind::metadata && ingests_->contains(digest)) {
      progress.fetching_metadata = true;
    }
  }
  for (const auto& entry : extractions_) progress.unpacking_bytes += entry.second.usage;
  if (!sized_) {
    for (const std::string& digest : loose_layers_) {
      progress.layers.push_back(describe(digest, false, now));
    }
    return progress;
  }

  const auto& layers = versions_[current_].manifest.layers;
  const std::size_t with_snapshot = unpacked();
  std::unordered_set<std::string_view> listed;
  for (std::size_t index = 0; index < layers.size(); ++index) {
    // A layer that occurs twice is fetched once.
    if (!listed.insert(layers[index].digest).second) continue;
    progress.layers.push_back(describe(layers[index].digest, index < with_snapshot, now));
    if (index < with_snapshot) ++progress.unpacked_layers;
  }
  return progress;
}

std::optional<Snapshot> Tracker::unpacking() const {
  if (!sized_ || extractions_.empty()) return std::nullopt;
  // The snapshot is made before its layer arrives.
  const auto& layers = versions_[current_].manifest.layers;
  const std::size_t next = unpacked();
  if (next == layers.size() || !has_blob(layers[next].digest)) return std::nullopt;
  // There are several where layers are unpacked in parallel; they take turns.
  const auto earlier = [](const auto& one, const auto& other) {
    return one.second.measured < other.second.measured;
  };
  return std::min_element(extractions_.begin(), extractions_.end(), earlier)->second.snapshot;
}

void Tracker::learn_usage(const Snapshot& snapshot, Bytes usage) {
  const auto found = extractions_.find(chain_id(snapshot));
  if (found == extractions_.end() || found->second.snapshot != snapshot) return;
  found->second.usage = usage;
  found->second.measured = ++measurements_;
}

}  // namespace pulld::runtime
