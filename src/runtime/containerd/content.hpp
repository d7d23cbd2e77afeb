#pragma once

#include <chrono>
#include <compare>
#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "pulld/base/units.hpp"

// What containerd's stores hold, as plain values.
namespace pulld::runtime {

using WallTime = std::chrono::system_clock::time_point;

// A blob that is being written, or was left unfinished.
struct Ingest {
  Bytes offset = 0;
  Bytes total = 0;
  WallTime updated_at;
  WallTime started_at;
};

// All of the namespace's, by the blob's digest.
using Ingests = std::unordered_map<std::string, Ingest>;

enum class IngestKind { layer, metadata };

struct Snapshot {
  std::string snapshotter;
  std::string key;  // A chain id once it is committed; until then "extract-RANDOM CHAIN_ID".

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison.
  auto operator<=>(const Snapshot&) const = default;
};

// What one lease protects.
struct Holdings {
  std::set<std::string> blobs;
  std::map<std::string, IngestKind> ingests;  // By digest.
  std::set<Snapshot> snapshots;
  std::set<std::string> images;  // containerd 2 adds the image records that a pull makes.

  [[nodiscard]] bool empty() const { return blobs.empty() && ingests.empty() && snapshots.empty(); }
};

// What a manifest's labels say becomes of its layers' blobs once they are unpacked.
enum class LayerBlobs {
  unknown,  // Not a manifest, or not labelled yet.
  kept,
  discarded,
};

struct BlobInfo {
  Bytes size = 0;
  LayerBlobs layer_blobs = LayerBlobs::unknown;
  WallTime created_at;
  bool has_references = false;  // It keeps other blobs or snapshots from garbage collection.
  std::string config;           // The digest of a labelled manifest's config.
  bool from_registry = false;   // A pull has fetched it, or found it there.
};

// Something that a lease holds, in containerd's terms.
struct Resource {
  std::string type;
  std::string id;
};

// What a lease's label says that it is for.
enum class LeasePurpose {
  pull,     // Also a lease with no such label.
  cleanup,  // See clean_up_snapshots().
  mark,     // See privacy::Mark.
  unknown,  // A later pulld made it.
};

struct LeaseInfo {
  std::string id;
  WallTime created_at;
  LeasePurpose purpose = LeasePurpose::pull;
  std::string image;                 // Of a mark.
  std::set<std::string> public_ids;  // Likewise.
};

}  // namespace pulld::runtime
