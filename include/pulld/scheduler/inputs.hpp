#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/scheduler/ids.hpp"

// What the engine tells the scheduler.
namespace pulld::scheduler {

struct Request {
  std::string merge_key;  // Equal keys share a pull. Never appears in an effect or a status.
  std::string image;
  std::string registry;  // Normalised host; empty if the name does not parse.
  std::string pod_namespace;
  std::string pod_name;
  Priority priority = Priority::normal;
  // The name fixes the content. A tag may move, so its caller needs an attempt that starts later.
  bool by_digest = false;
  // A pre-pull. It is tried again until it succeeds or the registry refuses it.
  bool keeps_trying = false;
  bool for_pod = true;    // False for a pre-pull, and for an operator's pull in the background.
  std::size_t bytes = 0;  // The memory that the call holds while it waits.
  bool has_login = false;

  std::string pod_uid;
  std::optional<std::int32_t> pod_priority;  // spec.priority, if pulld-watch has told it.
  // A fetch ahead: its pod will need the image, and has yet to ask. It goes after all that pods
  // wait for, and is not retried. An attempt that is sent for it answers no other kind of caller.
  bool prefetch = false;
  // A prefetch of this image, whose download this caller may wait for whatever its merge key.
  std::optional<CallerId> takes_over;
  bool prefetched = false;  // The image's layers are on the node.
  // The pulld before this one has sent its attempt already, so it needs no slot and no token.
  bool already_runs = false;
};

// What new rules make of a caller that waits.
struct Ruling {
  CallerId caller{};
  std::optional<Priority> priority;  // Empty if it is refused. It then leaves as if it had hung up.
  std::optional<std::int32_t> pod_priority;
};

// What differs between runtimes.
struct RuntimeTraits {
  bool shows_progress = false;     // Attempts can be inspected.
  bool can_resume = false;         // A stopped attempt keeps its bytes for the next one.
  bool may_share_permits = false;  // All pulls draw on one set of download permits.
  int permits = 0;                 // Their number, if the runtime's configuration has told it.
  Bytes part_bytes = 0;    // A larger layer comes in parts of this size, each with a permit.
  int unpack_permits = 0;  // Shared by all pulls, where layers are unpacked in parallel.

  bool operator==(const RuntimeTraits&) const = default;
};

struct RuntimeState {
  bool reachable = false;
  bool hung = false;  // It is connected, but answers nothing. Calls still go to it.
  RuntimeTraits traits;

  bool operator==(const RuntimeState&) const = default;
};

struct LayerProgress {
  std::string digest;
  Bytes size = 0;
  // Bytes on the node, whoever fetched them. Equals size once the blob or its snapshot exists.
  Bytes offset = 0;
  // The part of `offset` that was on the node before this pull began.
  Bytes inherited = 0;
  bool ingesting = false;  // This pull's lease lists an unfinished ingest of the layer.
  // The node has an unfinished ingest of the layer, in this pull's lease or any other.
  bool partial = false;
  Duration idle{};  // Since that ingest was last written to.
};

// What CRI-O has written to its temporary folder for one attempt. No size is known.
struct Staged {
  Bytes bytes = 0;
  Bytes left_to_unpack = 0;
  int streams = 0;  // The blobs that are being written.
  bool unpacking = false;
  bool store_busy = false;        // Another pull unpacks, which locks the store for this one too.
  bool single_use_login = false;  // The attempt has used up its credentials, so none can follow it.
  Bytes inherited = 0;            // The part of `bytes` that came before a hand-over.
};

// One inspection of one pull. Counts cover all its attempts, as they share a lease.
struct Progress {
  PullId pull{};
  bool visible = true;             // False if the inspection failed; the rest is then unset.
  bool sized = false;              // The manifest is known, so `layers` is complete.
  bool fetching_metadata = false;  // An index, manifest or config has an unfinished ingest.
  int committed_blobs = 0;
  std::vector<LayerProgress> layers;  // In the manifest's order.
  int unpacked_layers = 0;
  Bytes unpacking_bytes = 0;  // Last known disk use of the layer being unpacked.
  // How old that figure is, or how long the layer has been unpacking if there is none yet.
  Duration unpacking_bytes_age{};
  std::optional<Staged> staged;  // In place of all the above, on a runtime that shows no layers.
};

// The file system that holds the images. Its total is 0 if it could not be measured.
struct DiskSpace {
  Bytes total = 0;
  Bytes free = 0;            // To the runtime, which is root.
  Bytes available = 0;       // To others, which is what the kubelet's thresholds go by.
  bool holds_blobs = false;  // A layer's download takes its size here.
  // An unpacked layer takes about its download's size or more. It does not if files are compressed.
  bool holds_files = false;
  // The most that the kubelet's image GC could free. It comes a moment after Inspect asks for it.
  std::optional<Bytes> reclaimable;
  std::optional<Bytes> temporary_free;  // In CRI-O's temporary folder.
};

// How one PullImage call to the runtime ended. It says what happened, and not what to do about it.
enum class Outcome {
  success,
  runtime_away,  // The runtime stopped, or has not finished starting.
  throttled,     // The registry said 429.
  transient,     // 5xx, a reset or a time-out.
  bad_range,     // 416, or an answer for another range than the one asked for.
  corrupt,       // A blob's digest or size was wrong, or its archive was unreadable.
  unauthorized,  // 401, or a token server refused the credentials.
  forbidden,     // 403, from the registry or from a host that it redirected to.
  not_found,     // 404 or 410.
  disk_full,
  invalid,  // The name, the platform or a signature rules it out, so no attempt can succeed.
  other_error,
};

struct AttemptResult {
  Outcome outcome = Outcome::success;
  // The error came after the registry had resolved the name, so the image exists for this caller.
  bool resolved = false;
  // The runtime has retried this error by itself, or has used up the caller's credentials.
  bool is_last_try = false;
  // The runtime succeeded, but pulld removed a private image's record from under the attempt.
  bool undone = false;
  // An inspection made after the call ended, if the runtime shows progress and answered in time.
  std::optional<Progress> progress;
};

}  // namespace pulld::scheduler
