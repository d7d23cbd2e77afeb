#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/image/reference.hpp"
#include "pulld/privacy/guard.hpp"
#include "pulld/rpc/reply.hpp"
#include "pulld/runtime/open_attempt.hpp"
#include "pulld/scheduler/ids.hpp"
#include "pulld/scheduler/inputs.hpp"
#include "pulld/scheduler/policy.hpp"

namespace boost::asio {
class io_context;
}
namespace pulld::config {
struct Settings;
}
namespace pulld::rpc {
class Poller;
}
namespace pulld::telemetry {
class Telemetry;
}

namespace pulld::runtime {

class PrivateImages;
class Upstream;

// Why a runtime that can show progress does not, for the operator.
struct Obstacle {
  std::string cause;
  std::string fix;

  bool operator==(const Obstacle&) const = default;
};

struct Crio {
  std::string version;
  std::string temporary_dir;  // Empty if its configuration could not be read.
  std::string auth_dir;
  std::string policy_dir;

  bool operator==(const Crio&) const = default;
};

// While the runtime is away, all but `state.reachable` describe the last one seen.
struct Backend {
  scheduler::RuntimeState state;
  std::string socket;              // The one in use, or the one being waited for.
  bool is_containerd = false;      // It serves containerd's own API beside CRI.
  std::string containerd_version;  // Such as "v2.1.4".
  bool has_leases = false;
  std::optional<Crio> crio;
  std::optional<Obstacle> no_progress;
  // It has refused a request for a part of a layer, since the runtime last started.
  std::string range_refused_by;
  std::string image_filesystem;  // Its mount point; empty if unknown.

  // What operators are told.
  [[nodiscard]] bool answers() const { return state.reachable && !state.hung; }
  // An image's layers can stay on the node without a record of the image.
  [[nodiscard]] bool can_keep_private() const { return state.traits.can_resume; }
  // Until a slow runtime has told its name, its socket's name decides.
  [[nodiscard]] bool reads_registries_conf() const {
    return crio || (!is_containerd && socket.ends_with("/crio.sock"));
  }
  bool operator==(const Backend&) const = default;
};

struct Attempt {
  std::string image;                           // Normalised; empty if the name does not parse.
  std::shared_ptr<const std::string> request;  // A PullImageRequest, sent as it is.
  rpc::Headers trace;
  std::string pod_namespace;
  int registries = 1;  // That the runtime may try for the name.
  // If the runtime cannot keep an image private, an attempt that demands it fails.
  privacy::Secrecy secrecy = privacy::Secrecy::none;
  std::shared_ptr<OpenAttempt> adopted;  // It is followed, and the request is not sent.
  // False if that was sent for another caller. However it ends, the request is then still due.
  bool answers = true;
};

// The container runtime: CRI, and a view of progress where it offers one. It belongs
// to the Asio thread, calls back on it, and never calls back from within a call. The io_context
// must not run once this is destroyed.
class Runtime {
 public:
  using AttemptDone = std::function<void(rpc::Reply, const scheduler::AttemptResult&)>;
  using Inspected = std::function<void(const std::vector<scheduler::Progress>&, double pressure,
                                       const scheduler::DiskSpace&)>;

  Runtime(boost::asio::io_context& io, rpc::Poller& poller, telemetry::Telemetry& telemetry,
          const config::Settings& settings, std::string pressure_file = "/proc/pressure/io");
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  // Connects, and keeps reconnecting. The engine calls this.
  void start(std::function<void()> backend_changed);
  [[nodiscard]] const Backend& backend() const;
  Upstream& upstream();
  PrivateImages& private_images();
  // Nothing that a pull leaves behind is kept while less than this is free.
  void set_disk_reserve(const scheduler::DiskReserve& reserve);
  // Keeps all that pulls of this normalised name leave behind, while the disk has room for it. Each
  // hold needs one let_go_of_layers.
  void hold_layers(const std::string& image);
  void let_go_of_layers(const std::string& image);
  [[nodiscard]] bool has_layers(const std::string& image);
  // The images that the runtime may take a valid name to mean, in the order that it tries them.
  // It is empty if that cannot be told.
  [[nodiscard]] std::vector<image::Reference> meanings_of(std::string_view name);

  // For a hand-over, in the order of use. From let_go() on, the leases that it returns are left
  // alone. detach() gives a pull's attempt in `adopted`, if one has been sent; a stop then no
  // longer cancels it. After fall_silent() pulld makes no call of its own to the runtime.
  [[nodiscard]] std::vector<PullLease> let_go();
  [[nodiscard]] Attempt detach(scheduler::PullId pull);
  void fall_silent();
  // The next pulld calls this before the runtime is reachable. Its pulls go on under these leases.
  void inherit(const std::vector<PullLease>& leases);

  // None of the following may come before the runtime was first reachable.

  // A pull has one attempt at a time. See scheduler::StartAttempt for `from_zero`.
  void start_attempt(scheduler::PullId pull, const Attempt& attempt, bool from_zero,
                     AttemptDone done);
  // The attempt's callback will not run.
  void stop_attempt(scheduler::PullId pull);
  // Opens the image to every pod, unless it must be kept private. Call it from within the callback
  // of an attempt that succeeded. Otherwise an image that has any secrecy loses its record, and its
  // layers are kept for a while.
  void publish(scheduler::PullId pull);
  void release(scheduler::PullId pull, bool keep_bytes);

  // Each calls back exactly once.
  void inspect(const std::vector<scheduler::PullId>& pulls, bool wants_reclaimable, Inspected done);
  // Gives the id of the image that a PullImageRequest names, if that is on the node.
  void find_image(const std::string& request, std::function<void(std::optional<std::string>)> done);
  // The images that are not private; empty after a failure.
  void list_images(std::function<void(std::optional<std::vector<privacy::Image>>)> done);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace pulld::runtime
