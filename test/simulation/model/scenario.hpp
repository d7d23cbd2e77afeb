#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "pulld/scheduler/ids.hpp"
#include "pulld/scheduler/policy.hpp"

// What a simulated node is asked to do. Times are seconds and rates are bytes a second.
namespace pulld::simulation {

inline constexpr double never = std::numeric_limits<double>::infinity();

struct Period {
  double from = 0;
  double to = never;

  [[nodiscard]] bool covers(double time) const { return from <= time && time < to; }
};

bool any_covers(const std::vector<Period>& periods, double time);

// How the registry serves one image.
enum class Fault {
  none,
  stall,       // Each layer stops for good part of the way in.
  stall_once,  // The same, but only on a layer's first connection.
  trickle,
  mute,          // The manifest request is never answered.
  cold,          // Each layer request waits `delay` for its first byte.
  missing,       // The manifest gets 404.
  fills,         // A cache fills for `delay` before it answers, and drops the fill with its client.
  hiccup,        // The first layer request goes quiet for `delay`, `after` bytes in.
  cuts,          // A cache sends each layer from zero, and always hangs up `after` bytes in.
  resets,        // Each connection is reset once it has carried `after` bytes.
  corrupt_once,  // The first copy of the top layer has a wrong byte.
  corrupt,       // Every copy has.
};

enum class Stage { token, manifest, layer };

// Requests of one stage get an HTTP error.
struct Rejection {
  Stage stage = Stage::manifest;
  int status = 503;
  Period period;
  std::optional<int> times;  // Only the first so many requests for each image get it.
};

struct Blob {
  std::string digest;
  double size = 0;
  bool present = false;  // It is unpacked on the node from the start.
};

struct Image {
  std::string name;
  std::size_t registry = 0;
  std::vector<Blob> layers;
  Fault fault = Fault::none;
  double delay = 0;
  double after = 0;
  std::optional<Rejection> rejection;
  bool by_digest = false;
  double moves_at = never;  // From then on the tag names an image with another top layer.

  [[nodiscard]] bool stuck() const {
    return fault == Fault::stall || fault == Fault::trickle || fault == Fault::mute;
  }
  [[nodiscard]] double missing_bytes() const;
};

enum class Range { honoured, ignored, refused };

struct Remote {
  double latency = 0.02;
  double stream_rate = 1e12;
  double total_rate = 1e12;
  Range range = Range::honoured;
  int range_status = 416;     // The answer to a Range that is refused.
  double manifest_delay = 0;  // Every request for a manifest waits this long.
  double dead_mirror = 0;     // Every request first runs into this connect time-out.
  bool empty_mirror = false;  // A mirror says 404 first, which hides the origin's error on a blob.
  bool wants_token = false;
  // Calls made before this time carry credentials that start no attempt after it.
  double credentials_expire_at = never;
  std::optional<Rejection> rejection;
};

struct Pod {
  double at = 0;
  std::vector<std::size_t> images;  // One for each container.
  std::string pod_namespace = "default";
  scheduler::Priority priority = scheduler::Priority::normal;
  std::string credentials;
  std::optional<double> leaves_at;
  int tries = 1;  // How often the kubelet asks for an image that fails.
  std::size_t request_bytes = 1000;
  bool pre_pull = false;
  bool bypasses_pulld = false;  // It stands for `ctr pull`.
  std::optional<std::int32_t> spec_priority;
  double asks_after = 0;      // The kubelet's first call waits for a volume.
  double init_time = 0;       // Its first container runs this long before the next is due.
  bool plugin_login = false;  // A plugin gives pulld-watch another token than the kubelet.
};

enum class Runtime { containerd_1, containerd_2, without_progress, crio };

// The image file system. A pull does not fail when it overflows; Result::most_disk_used shows that.
struct Disk {
  double total = 0;  // 0 is a disk that pulld cannot measure.
  double used = 0;
  double reclaimable = 0;       // The part of that which the kubelet's image GC may free.
  double collected_after = 10;  // From the moment that the disk passes the kubelet's threshold.
  double expansion = 1;         // Of a layer that is unpacked.
};

// The runtime's own costs, which the scheduler is not told.
struct Costs {
  double rehash_rate = 1e9;   // A resumed layer is hashed again up to its offset.
  double overhead = 0.015;    // The runtime's work around each request.
  double cancel_time = 0.02;  // A cancelled download holds its lock and its last bytes this long.
  double in_flight = 0.01;    // A cancel loses what a connection carries in this time.
};

// How well pulld sees the runtime.
struct Inspections {
  double delay = 0.003;
  double late_chance = 0;
  double late_delay = 0;      // A late inspection takes up to this long.
  double failure_chance = 0;  // For each pull in each inspection.
  std::vector<Period> blind;  // Inspections fail for all pulls.
  // Where the runtime discards unpacked blobs, the size shows this many looks after the config.
  int looks_to_size = 0;
  double usage_period = 1;  // How often the disk use of an unpack is measured.
};

struct Reload {
  double at = 0;
  scheduler::Policy policy;
};

struct Scenario {
  scheduler::Policy policy;
  Runtime runtime = Runtime::containerd_1;
  bool fetches_ahead = false;  // pulld-watch runs.
  int permits = 3;             // Shared by all pulls on containerd_2.
  double link_rate = 40e6;
  double unpack_rate = 300e6;  // Of one layer, which takes two cores.
  int cores = 16;
  Disk disk;
  Costs costs;
  Inspections inspections;
  std::vector<Remote> registries{Remote{}};
  std::vector<Image> images;
  std::vector<Pod> pods;
  std::vector<Period> outages;  // The runtime is stopped.
  std::vector<Period> hangs;    // The runtime is frozen.
  std::vector<Period> io_pressure;
  std::vector<Period> disk_full;
  std::optional<Reload> reload;
  std::optional<double> shutdown_at;  // pulld is told to stop.
  std::vector<double> status_at;      // An operator reads the status.
  // Once this pod has its images, all others leave.
  std::optional<std::size_t> ends_with_pod;
  std::uint64_t seed = 0;  // For the scheduler's jitter and the luck of inspections.

  // Adds an image of equal layers.
  Image& add_image(double megabytes, Fault fault = Fault::none, int layers = 2);
  // Adds a pod that wants the last image.
  Pod& add_pod(double at);
  // Adds both.
  Pod& add(double at, double megabytes, Fault fault = Fault::none, int layers = 2);
};

scheduler::Policy adaptive_policy();
scheduler::Policy fixed_policy(std::optional<int> slots);

}  // namespace pulld::simulation
