#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "content.hpp"
#include "pulld/image/manifest.hpp"
#include "pulld/scheduler/inputs.hpp"

namespace pulld::runtime {

// Works out one pull's progress from what containerd says. It does no I/O. A look is see(), then
// answering lookups() and next_read() until neither asks for more, then report().
class Tracker {
 public:
  void see(Holdings holdings, std::shared_ptr<const Ingests> ingests);

  // The blobs to ask Content.Info about.
  [[nodiscard]] std::vector<std::string> lookups() const;
  void learn_info(const std::string& digest, std::optional<BlobInfo> info);

  // A blob that may be the manifest.
  [[nodiscard]] std::optional<std::string> next_read() const;
  void learn_content(const std::string& digest, std::string_view content);

  // Leaves Progress::pull unset.
  [[nodiscard]] scheduler::Progress report(WallTime now);

  // A snapshot that a layer is being unpacked into, as of the last report.
  [[nodiscard]] std::optional<Snapshot> unpacking() const;
  void learn_usage(const Snapshot& snapshot, Bytes usage);

 private:
  // A blob in the lease that no manifest accounts for.
  struct Stranger {
    BlobInfo info;
    bool read = false;
  };

  struct Layer {
    Bytes size = 0;
    bool found = false;  // By Content.Info.
    int lookups_left = 1;
    bool ingesting = false;        // By any pull.
    std::optional<Ingest> ingest;  // Outlives the real one for as long as a commit may take.
  };

  struct Version {
    std::string digest;
    image::Manifest manifest;
  };

  struct Extraction {
    Snapshot snapshot;
    Bytes usage = 0;
    std::uint64_t measured = 0;  // A sequence number.
  };

  // How far containerd has come through the layers.
  struct Position {
    bool has_config = false;
    std::optional<std::size_t> first_fetched;
    std::size_t snapshots = 0;

    bool operator==(const Position&) const = default;
  };

  void track_snapshots(const Holdings& next);
  void track_ingest(const std::string& digest, Layer& layer);
  void use_version(std::size_t index);
  void follow_tag(const std::string& moving_layer);
  void track_position();

  [[nodiscard]] bool has_blob(const std::string& digest) const;
  [[nodiscard]] bool is_accounted_for(const std::string& digest) const;
  [[nodiscard]] LayerBlobs layer_blobs() const;
  [[nodiscard]] bool knows_what_is_missing() const;
  [[nodiscard]] std::size_t unpacked() const;
  [[nodiscard]] scheduler::LayerProgress describe(const std::string& digest, bool has_snapshot,
                                                  WallTime now) const;

  Holdings holdings_;
  std::shared_ptr<const Ingests> ingests_;
  std::set<std::string> asked_;  // In this look.

  std::map<std::string, Stranger> strangers_;
  std::vector<Version> versions_;  // More than one if the tag moved between attempts.
  std::size_t current_ = 0;
  std::unordered_map<std::string, Layer> layers_;
  std::vector<std::string> loose_layers_;  // Ingests seen while there was no manifest.
  bool sized_ = false;

  Position position_;
  int looks_at_position_ = 0;
  std::size_t skipped_ = 0;  // Leading layers that were not fetched, as their snapshots exist.
  bool skipped_are_leased_ = false;
  std::set<Snapshot> earlier_snapshots_;  // In the lease at the previous look.
  std::set<Snapshot> stale_snapshots_;    // Of another version.

  std::map<std::string, Extraction> extractions_;  // The newest for each chain id.
  std::uint64_t measurements_ = 0;
};

}  // namespace pulld::runtime
