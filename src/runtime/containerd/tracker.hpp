#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "content.hpp"
#include "pulld/image/manifest.hpp"
#include "pulld/scheduler/inputs.hpp"

namespace pulld::runtime {

enum class AttemptState { running, failed, succeeded };

// Works out one pull's progress from what containerd says. It does no I/O. An inspection is see(),
// then answering lookups() and next_read() until neither asks for more, then report().
class Tracker {
 public:
  // `start` is when the pull began. Bytes that are older count as inherited.
  explicit Tracker(WallTime start) : start_{start} {}

  // The node's ingests just before the first attempt. Without them, an older ingest counts as
  // inherited up to the offset at which it is first seen.
  void learn_initial_ingests(Ingests ingests) { initial_ingests_ = std::move(ingests); }
  void learn_emptied(const std::string& digest);

  void see(Holdings holdings, std::shared_ptr<const Ingests> ingests,
           AttemptState state = AttemptState::running);

  // The blobs to ask Content.Info about.
  [[nodiscard]] std::vector<std::string> lookups() const;
  // No info means that there is no such blob.
  void learn_info(const std::string& digest, std::optional<BlobInfo> info);

  // A blob that may be the manifest.
  [[nodiscard]] std::optional<std::string> next_read() const;
  void learn_content(const std::string& digest, std::string_view content);

  // A lookup or a read failed. The next inspection asks again.
  void postpone(const std::string& digest) { postponed_.insert(digest); }

  // Leaves Progress::pull unset.
  [[nodiscard]] scheduler::Progress report(WallTime now);

  // The digests of the image's layers, or none while the manifest is unknown.
  [[nodiscard]] std::set<std::string> layer_digests() const;

  // A snapshot that a layer is being unpacked into, as of the last report.
  [[nodiscard]] std::optional<Snapshot> unpacking() const;
  void learn_usage(const Snapshot& snapshot, Bytes usage, WallTime asked_at);

 private:
  // A blob in the lease that was no known layer or config when it was first seen.
  struct UnknownBlob {
    BlobInfo info;
    bool read = false;
    std::set<std::string> manifests;  // That it lists, if it is an index.
  };

  // When a layer's blob was made, as against the start of the pull.
  enum class Age { unknown, older, newer };

  struct Layer {
    Bytes size = 0;
    bool found = false;  // By Content.Info.
    int lookups_left = 1;
    bool ingesting = false;        // By any pull.
    std::optional<Ingest> ingest;  // Outlives the real one for as long as a commit may take.
    bool seen_ingesting = false;
    Age age = Age::unknown;
    Bytes inherited = 0;  // Of its ingest.
  };

  struct Version {
    std::string digest;
    image::Manifest manifest;
  };

  struct Extraction {
    Snapshot snapshot;
    Bytes usage = 0;
    std::optional<WallTime> as_of;  // When `usage` was asked for, or the unpacking was first seen.
    bool measured = false;
  };

  // How far containerd has come through the layers.
  struct Position {
    bool has_config = false;
    std::optional<std::size_t> first_fetched;
    std::size_t snapshots = 0;

    bool operator==(const Position&) const = default;
  };

  void track_snapshots(const Holdings& next);
  Layer& add_layer(const std::string& digest, Layer layer);
  void learn_blob(Layer& layer, const BlobInfo& info) const;
  void track_ingest(const std::string& digest, Layer& layer);
  void use_version(std::size_t index);
  void follow_tag(const std::string& moving_layer);
  void track_position();
  void report_unpacking(scheduler::Progress& progress, WallTime now);

  [[nodiscard]] bool has_blob(const std::string& digest) const;
  [[nodiscard]] bool is_accounted_for(const std::string& digest) const;
  [[nodiscard]] LayerBlobs layer_blobs() const;
  [[nodiscard]] bool knows_what_is_missing() const;
  [[nodiscard]] bool is_one_of_several() const;
  [[nodiscard]] std::size_t unpacked() const;
  [[nodiscard]] scheduler::LayerProgress describe(const std::string& digest, bool has_snapshot,
                                                  WallTime now) const;

  WallTime start_;
  std::optional<Ingests> initial_ingests_;

  AttemptState state_ = AttemptState::running;
  Holdings holdings_;
  std::shared_ptr<const Ingests> ingests_;
  std::set<std::string> asked_;      // In this inspection.
  std::set<std::string> postponed_;  // Until the next one.

  std::map<std::string, UnknownBlob> unknown_blobs_;
  std::vector<Version> versions_;  // More than one if the tag moved between attempts.
  std::size_t current_ = 0;
  std::unordered_map<std::string, Layer> layers_;
  std::vector<std::string> unlisted_layers_;  // Ingests seen while there was no manifest.
  bool sized_ = false;

  Position position_;
  int inspections_at_position_ = 0;
  std::size_t skipped_ = 0;  // Leading layers that were not fetched, as their snapshots exist.
  bool skipped_are_leased_ = false;
  std::set<Snapshot> earlier_snapshots_;  // In the lease at the previous inspection.
  std::set<Snapshot> stale_snapshots_;    // Of another version.

  std::map<std::string, Extraction> extractions_;  // The newest for each chain id.
};

}  // namespace pulld::runtime
