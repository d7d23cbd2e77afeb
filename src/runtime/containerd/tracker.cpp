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
constexpr int inspections_until_blocked = 3;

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

void Tracker::learn_emptied(const std::string& digest) {
  if (!initial_ingests_) initial_ingests_.emplace();
  initial_ingests_->erase(digest);
  if (const auto layer = layers_.find(digest); layer != layers_.end()) layer->second.inherited = 0;
}

void Tracker::see(Holdings holdings, std::shared_ptr<const Ingests> ingests, AttemptState state) {
  state_ = state;
  track_snapshots(holdings);
  holdings_ = std::move(holdings);
  ingests_ = std::move(ingests);
  asked_.clear();
  postponed_.clear();
  for (const auto& [digest, kind] : holdings_.ingests) {
    const auto ingest = ingests_->find(digest);
    if (sized_ || kind != IngestKind::layer || ingest == ingests_->end()) continue;
    if (!layers_.contains(digest))
      add_layer(digest, {.size = ingest->second.total, .lookups_left = 0});
    if (std::count(unlisted_layers_.begin(), unlisted_layers_.end(), digest) == 0) {
      unlisted_layers_.push_back(digest);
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

Tracker::Layer& Tracker::add_layer(const std::string& digest, Layer layer) {
  if (initial_ingests_ && initial_ingests_->contains(digest)) {
    layer.inherited = initial_ingests_->at(digest).offset;
  }
  return layers_.emplace(digest, layer).first->second;
}

void Tracker::learn_blob(Layer& layer, const BlobInfo& info) const {
  layer.found = true;
  layer.lookups_left = 0;
  layer.age = info.created_at < start_ ? Age::older : Age::newer;
}

void Tracker::track_ingest(const std::string& digest, Layer& layer) {
  const auto ingest = ingests_->find(digest);
  const bool was_ingesting = std::exchange(layer.ingesting, ingest != ingests_->end());
  if (layer.ingesting) {
    const bool moved = layer.ingest && layer.ingest->offset != ingest->second.offset;
    if (moved) follow_tag(digest);
    if (!was_ingesting) {
      // If a blob was found before, it has been collected since.
      layer.found = false;
      layer.age = Age::newer;
    }
    layer.ingest = ingest->second;
    const bool first_seen = !std::exchange(layer.seen_ingesting, true);
    if (first_seen && !initial_ingests_) layer.inherited = layer.ingest->offset;
    const bool is_older = layer.ingest->started_at < start_;
    layer.inherited = is_older ? std::min(layer.inherited, layer.ingest->offset) : 0;
  } else if (was_ingesting) {
    layer.lookups_left = lookups_after_ingest;
  } else if (layer.lookups_left == 0 && !holdings_.ingests.contains(digest)) {
    layer.ingest.reset();
  }
}

std::vector<std::string> Tracker::lookups() const {
  std::vector<std::string> digests;
  for (const std::string& digest : holdings_.blobs) {
    if (!unknown_blobs_.contains(digest) && !is_accounted_for(digest)) digests.push_back(digest);
  }
  if (state_ == AttemptState::running && !versions_.empty() && !sized_ &&
      layer_blobs() == LayerBlobs::unknown) {
    digests.push_back(versions_[current_].digest);
  }
  for (const auto& [digest, layer] : layers_) {
    // After a success, a layer that is not in the lease was skipped, so its blob does not matter.
    const bool may_exist = layer.lookups_left > 0 && state_ != AttemptState::succeeded;
    if (has_blob(digest) ? layer.age == Age::unknown : may_exist) digests.push_back(digest);
  }
  std::erase_if(digests, [this](const std::string& digest) {
    return asked_.contains(digest) || postponed_.contains(digest);
  });
  return digests;
}

void Tracker::learn_info(const std::string& digest, std::optional<BlobInfo> info) {
  asked_.insert(digest);
  const auto layer = layers_.find(digest);
  if (layer == layers_.end()) {
    if (info) unknown_blobs_[digest].info = *info;
  } else if (info) {
    learn_blob(layer->second, *info);
  } else {
    layer->second.found = false;
    layer->second.lookups_left = std::max(0, layer->second.lookups_left - 1);
    layer->second.age = Age::newer;
  }
}

std::optional<std::string> Tracker::next_read() const {
  // Labelled manifests come first, as each accounts for its config and layers. Among them the
  // oldest does, so that the newest has the last word where a tag has moved.
  std::optional<std::tuple<bool, WallTime, Bytes, std::string>> best;
  for (const auto& [digest, blob] : unknown_blobs_) {
    if (blob.read || blob.info.size > limits::manifest_bytes) continue;
    if (is_accounted_for(digest) || postponed_.contains(digest)) continue;
    const bool unlabelled = blob.info.layer_blobs == LayerBlobs::unknown;
    // A caller waits for the last inspection, so it spends no round trip on the index.
    if (unlabelled && state_ != AttemptState::running && !versions_.empty()) continue;
    const std::tuple rank{unlabelled, unlabelled ? WallTime{} : blob.info.created_at,
                          blob.info.size, digest};
    if (!best || rank < *best) best = rank;
  }
  if (!best) return std::nullopt;
  return std::get<std::string>(*best);
}

void Tracker::learn_content(const std::string& digest, std::string_view content) {
  if (std::exchange(unknown_blobs_[digest].read, true)) return;
  auto manifest = image::parse_manifest(content);
  if (!manifest) {
    unknown_blobs_[digest].manifests = image::parse_index(content);
    return;
  }
  for (const image::Layer& listed : manifest->layers) {
    if (!layers_.contains(listed.digest)) {
      Layer& layer = add_layer(listed.digest, {});
      track_ingest(listed.digest, layer);
      const auto blob = unknown_blobs_.find(listed.digest);
      if (blob != unknown_blobs_.end()) learn_blob(layer, blob->second.info);
    }
    layers_.at(listed.digest).size = listed.size;
  }
  versions_.push_back({digest, std::move(*manifest)});
  use_version(versions_.size() - 1);
}

void Tracker::use_version(std::size_t index) {
  current_ = index;
  if (versions_.size() > 1) stale_snapshots_ = earlier_snapshots_;
  position_ = {};
  inspections_at_position_ = 0;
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
// have theirs. It opens those ingests at once and in any order, so that needs a second inspection.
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
  // No second inspection follows a failure, and without blobs nothing else shows a skipped layer.
  const bool only_evidence =
      state_ == AttemptState::failed && layer_blobs() == LayerBlobs::discarded;
  if (first < skipped_ || (first > skipped_ && (confirmed || only_evidence))) {
    skipped_ = first;
    // Later versions add the snapshots that they pass over to the lease; 1.6 does not.
    skipped_are_leased_ = position.snapshots >= skipped_;
  }
  const bool moved = position.has_config != position_.has_config || !confirmed ||
                     (!position.first_fetched && position.snapshots != position_.snapshots);
  inspections_at_position_ = moved ? 0 : inspections_at_position_ + 1;
  position_ = position;
}

std::size_t Tracker::unpacked() const {
  if (state_ == AttemptState::succeeded) return versions_[current_].manifest.layers.size();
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
  return unknown_blobs_.at(versions_[current_].digest).info.layer_blobs;
}

// From 2.1 on containerd pulls every manifest of an index that suits the node, such as one for
// each compression. Which layers it will then fetch, and which it will skip, cannot be foreseen.
bool Tracker::is_one_of_several() const {
  if (versions_.size() < 2) return false;
  return std::ranges::any_of(unknown_blobs_, [this](const auto& blob) {
    const auto is_listed = [&blob](const Version& version) {
      return blob.second.manifests.contains(version.digest);
    };
    return is_listed(versions_[current_]) && std::ranges::count_if(versions_, is_listed) > 1;
  });
}

// Where blobs are discarded, a present layer shows only once containerd has passed over it.
bool Tracker::knows_what_is_missing() const {
  const auto& layers = versions_[current_].manifest.layers;
  const auto present = [this](const image::Layer& layer) { return has_blob(layer.digest); };
  if (layer_blobs() == LayerBlobs::kept || std::all_of(layers.begin(), layers.end(), present)) {
    return true;
  }
  return position_.has_config &&
         inspections_at_position_ >= (position_.first_fetched ? 1 : inspections_until_blocked);
}

scheduler::LayerProgress Tracker::describe(const std::string& digest, bool has_snapshot,
                                           WallTime now) const {
  const Layer& layer = layers_.at(digest);
  scheduler::LayerProgress progress{.digest = digest, .size = layer.size};
  if (has_snapshot || has_blob(digest)) {
    progress.offset = layer.size;
    const bool skipped = has_snapshot && !holdings_.blobs.contains(digest) && !layer.seen_ingesting;
    const bool was_there = skipped || layer.age == Age::older;
    progress.inherited = was_there ? layer.size : std::min(layer.inherited, layer.size);
  } else if (layer.ingest) {
    // Without a manifest the size may be unknown.
    if (!sized_) progress.size = std::max(layer.size, layer.ingest->offset);
    progress.offset = std::min(layer.ingest->offset, progress.size);
    progress.inherited = std::min(layer.inherited, progress.offset);
    progress.ingesting = holdings_.ingests.contains(digest);
    progress.partial = true;
    progress.idle = std::max<Duration>(now - layer.ingest->updated_at, Duration::zero());
  }
  return progress;
}

scheduler::Progress Tracker::report(WallTime now) {
  const bool several = is_one_of_several();
  if (several) {
    sized_ = false;
  } else if (!versions_.empty()) {
    track_position();
    sized_ = sized_ || state_ != AttemptState::running || knows_what_is_missing();
  }
  scheduler::Progress progress{.sized = sized_,
                               .committed_blobs = static_cast<int>(holdings_.blobs.size())};
  for (const auto& [digest, kind] : holdings_.ingests) {
    if (kind == IngestKind::metadata && ingests_->contains(digest)) {
      progress.fetching_metadata = true;
    }
  }
  report_unpacking(progress, now);
  if (!sized_) {
    for (const std::string& digest : unlisted_layers_) {
      progress.layers.push_back(describe(digest, false, now));
    }
    // Without a download to watch, an unpack would pass for a stall.
    progress.visible = !several || progress.fetching_metadata ||
                       std::ranges::any_of(progress.layers, &scheduler::LayerProgress::ingesting);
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

void Tracker::report_unpacking(scheduler::Progress& progress, WallTime now) {
  const bool is_unpacking = unpacking().has_value();
  for (auto& [chain, extraction] : extractions_) {
    progress.unpacking_bytes += extraction.usage;
    if (!is_unpacking) continue;
    if (!extraction.as_of) extraction.as_of = now;
    progress.unpacking_bytes_age =
        std::max<Duration>(progress.unpacking_bytes_age, now - *extraction.as_of);
  }
}

std::set<std::string> Tracker::layer_digests() const {
  std::set<std::string> digests;
  if (versions_.empty()) return digests;
  for (const image::Layer& layer : versions_[current_].manifest.layers)
    digests.insert(layer.digest);
  return digests;
}

std::optional<Snapshot> Tracker::unpacking() const {
  if (!sized_ || extractions_.empty()) return std::nullopt;
  // The snapshot is made before its layer arrives.
  const auto& layers = versions_[current_].manifest.layers;
  const std::size_t next = unpacked();
  if (next == layers.size() || !has_blob(layers[next].digest)) return std::nullopt;
  // There are several where layers are unpacked in parallel; they take turns.
  const auto earlier = [](const auto& one, const auto& other) {
    return std::tie(one.second.measured, one.second.as_of) <
           std::tie(other.second.measured, other.second.as_of);
  };
  return std::min_element(extractions_.begin(), extractions_.end(), earlier)->second.snapshot;
}

void Tracker::learn_usage(const Snapshot& snapshot, Bytes usage, WallTime asked_at) {
  const auto found = extractions_.find(chain_id(snapshot));
  if (found == extractions_.end() || found->second.snapshot != snapshot) return;
  // It builds an image file that its usage leaves out, so an unpack there is never measured.
  if (snapshot.snapshotter == "erofs" && usage <= found->second.usage) return;
  found->second.usage = usage;
  found->second.as_of = asked_at;
  found->second.measured = true;
}

}  // namespace pulld::runtime
