#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "pulld/base/redact.hpp"
#include "pulld/base/units.hpp"
#include "pulld/scheduler/events.hpp"
#include "pulld/scheduler/inputs.hpp"
#include "pulld/scheduler/status.hpp"
#include "pulld/telemetry/history.hpp"
#include "pulld/telemetry/warmth.hpp"

namespace pulld::telemetry {

// The calls that pass through to the runtime.
enum class Method { list_images, stream_images, image_status, remove_image, image_fs_info, other };

// From a gRPC path such as "/runtime.v1.ImageService/ImageStatus".
Method method_of(std::string_view path);

// A gRPC status code as the kubelet spells it, such as "NotFound".
std::string_view code_name(int code);

enum class RefusedConnection { peer_not_allowed, too_many };

struct PolicyViolation {
  std::string_view image;
  std::string_view pod_namespace;
  std::string_view pod_name;
  std::string_view reason;  // Names the rule.
  bool audit_only = false;  // The pull went ahead.
};

// A caller has got the image on the node, as its registry is down.
struct OutageFallback {
  scheduler::PullId pull{};
  std::string_view image;
  std::string_view image_id;
  std::string_view pod_namespace;
  std::string_view pod_name;
};

class Metrics;

// Turns what happens into metrics, log lines and history. It belongs to the event loop's thread,
// except for call_finished.
class Telemetry {
 public:
  Telemetry();
  Telemetry(const Telemetry&) = delete;
  Telemetry& operator=(const Telemetry&) = delete;
  ~Telemetry();

  // These four also write the log line.
  void record(const scheduler::Event& event);
  // Call before the scheduler hears of the failure. `code` and `text` are the runtime's own.
  void attempt_failed(scheduler::PullId pull, int code, std::string_view text,
                      const Credentials& credentials, bool for_prefetch = false);
  void policy_violated(const PolicyViolation& violation);
  void outage_survived(const OutageFallback& fallback);

  // Safe on any thread. `code` is a gRPC status code.
  void call_finished(Method method, int code, Duration elapsed) noexcept;

  // These only move metrics; the caller knows the details, and logs them.
  void set_runtime(scheduler::RuntimeState runtime);
  // `idle_bytes` is the disk held by leases that no caller waits for.
  void set_leases(std::size_t count, Bytes idle_bytes);
  void connection_refused(RefusedConnection reason);
  void reload_finished(bool succeeded);
  void set_using_last_good_config(bool using_last_good);

  // In Prometheus's text format.
  [[nodiscard]] std::string render_metrics(const scheduler::Summary& summary,
                                           const Warmth& warmth = {});
  [[nodiscard]] const History& history() const { return history_; }

 private:
  std::unique_ptr<Metrics> metrics_;
  History history_;
};

}  // namespace pulld::telemetry
