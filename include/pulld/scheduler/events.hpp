#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "pulld/base/units.hpp"
#include "pulld/scheduler/ids.hpp"
#include "pulld/scheduler/inputs.hpp"

// What happened to a pull. Metrics, logs and history are all derived from these.
namespace pulld::scheduler {

enum class PauseReason {
  preempted,   // A more urgent or shorter pull needs its slot.
  link_full,   // It slows the pulls ahead of it.
  cores_busy,  // Its unpacking would slow that of the pulls ahead.
  permits,     // It holds containerd's shared download permits.
  layer,       // It locks a layer that another pull needs.
  displaced,   // It is slow, and every place for slow pulls is taken.
  reconnect,   // It stalled, and gets a fresh connection.
  disk_space,  // It does not fit on the disk just now.
  bandwidth_cap,
};

// Why a failed attempt is followed by another.
enum class RetryCause {
  throttled,
  transient,
  runtime_away,
  cannot_resume,  // The attempt resumed a layer, and the next starts that layer from zero.
  corrupt,
  disk_full,  // Other pulls shared the disk with it, and the next attempt runs alone.
};

enum class PullResult {
  success,
  error,        // The runtime's own.
  abandoned,    // Every caller left.
  cancelled,    // By the operator.
  no_progress,  // imagePullProgressTimeout.
  timeout,      // imagePullTimeout.
  runtime_away,
  queue_full,
  shutdown,
  no_space,
  login_spent,  // It was stuck, and another attempt needs a new call from the kubelet.
  pod_gone,     // Its pod was deleted, or has ended.
};

// Why a pull does not fit on the disk.
struct Shortage {
  Bytes needed = 0;
  Bytes room = 0;
  bool for_reserve = false;  // `room` ends at the kubelet's thresholds, and not at the disk's end.
};

namespace event {

struct Queued {
  bool rechecks_tag = false;  // For callers that joined an earlier pull after it had begun.
};
// The event's pod joined a pull that was already there.
struct Merged {
  bool with_prefetch = false;  // Nobody was waiting for the pull.
};
// The event's pod stopped waiting.
struct Left {};
struct Started {
  int attempt;
  Duration queued;      // Since it last ran, or since it arrived.
  Duration token_wait;  // The part of that spent first in line at an empty bucket.
};
struct Sized {
  Bytes total;
  Bytes missing;
};
struct Downloaded {
  Bytes bytes;  // Since the last such event. A shared layer counts for one pull.
};
struct Unpacking {};
struct Stalled {
  Duration silent;
};
struct GaveUpSlot {};
struct Recovered {};
struct Paused {
  PauseReason reason;
};
// The registry answered an attempt with 429, whether or not a retry follows.
struct Throttled {};
struct Retrying {
  RetryCause cause;
  Duration delay;
};
struct RangeIgnored {};
// Always a pull's last event; for PullResult::queue_full its only one.
struct Finished {
  PullResult result;
  int attempts;
  Bytes downloaded;
  Duration queued;
  Duration retrying;     // In back-offs after errors.
  Duration downloading;  // All running time, where the runtime shows no progress.
  Duration unpacking;    // After the last byte.
  // When its pre-pull is tried again, as a new pull.
  std::optional<Duration> next_try;
  Shortage shortage;              // For PullResult::no_space.
  bool follows_prefetch = false;  // Which brought its layers.
  // The bytes that were seen to come a second time because pulld had paused the pull. What a stop
  // loses in buffers does not show. It is empty after a pause without progress data.
  std::optional<Bytes> refetched = 0;
  // The bytes that were still missing when an operator, or the deletion of its pod, cancelled a
  // pull that someone waited for. It is empty if the size was not known.
  std::optional<Bytes> unfetched = 0;
};

}  // namespace event

struct Event {
  PullId pull{};
  std::string image;
  std::string registry;
  std::string pod_namespace;
  std::string pod_name;
  Priority priority = Priority::normal;
  std::variant<event::Queued, event::Merged, event::Left, event::Started, event::Sized,
               event::Downloaded, event::Unpacking, event::Stalled, event::GaveUpSlot,
               event::Recovered, event::Paused, event::Throttled, event::Retrying,
               event::RangeIgnored, event::Finished>
      what;
  bool prefetch = false;  // No pod waits for it yet.
  CallerId caller{};      // The one whose pod is named above.
};

}  // namespace pulld::scheduler
