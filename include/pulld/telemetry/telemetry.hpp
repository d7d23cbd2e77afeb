#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "pulld/base/redact.hpp"
#include "pulld/base/units.hpp"
#include "pulld/scheduler/effects.hpp"
#include "pulld/scheduler/events.hpp"
#include "pulld/scheduler/inputs.hpp"
#include "pulld/scheduler/status.hpp"
#include "pulld/telemetry/history.hpp"
#include "pulld/telemetry/warmth.hpp"

namespace pulld::admin::v1 {
class HistoryRequest;
class HistoryResponse;
class ReportRequest;
class ReportResponse;
}  // namespace pulld::admin::v1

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

class HistoryStore;
class KubeletPolls;
class Metrics;
class Waits;

// Turns what happens into metrics, log lines and history. It belongs to the event loop's thread,
// except for call_finished.
class Telemetry {
 public:
  // Without a state directory the history lasts only as long as the process.
  explicit Telemetry(const std::optional<std::string>& state_directory = std::nullopt);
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

  // One caller's wait for its image. `from_cri` is false for pulld's own callers and for pullctl.
  // Each caller that began is then answered, withdrawn or refused; any later end is ignored.
  void wait_began(scheduler::CallerId caller, const scheduler::Request& request, bool from_cri);
  void wait_answered(const scheduler::Answer& answer, bool outage_fallback = false);
  void wait_withdrawn(scheduler::CallerId caller);
  // `spare_id` names the entry in the history if the caller has no pull.
  void wait_refused(scheduler::CallerId caller, scheduler::PullId spare_id,
                    std::string_view reason);
  // Ends every open wait and pull as handed over to the next process, and not as failed.
  void hand_over();

  // The ids of earlier processes end here, so this one's pulls count on from it.
  [[nodiscard]] scheduler::PullId last_pull_id() const;
  // Writes out what is pending, waiting at most a second, and then leaves the files alone.
  void stop_saving_history();

  // These tell the kubelet from other clients. `connection` is the socket's descriptor.
  void connection_opened(int connection);
  void image_call_arrived(int connection, Method method);

  // Safe on any thread. `code` is a gRPC status code.
  void call_finished(Method method, int code, Duration elapsed) noexcept;

  // These only move metrics; the caller knows the details, and logs them.
  void set_runtime(scheduler::RuntimeState runtime);
  // `idle_bytes` is the disk held by leases that no caller waits for.
  void set_leases(std::size_t count, Bytes idle_bytes);
  void connection_refused(RefusedConnection reason);
  void reload_finished(bool succeeded);
  void set_using_last_good_config(bool using_last_good);
  // How the files differ from the settings in force, for the status. Empty if they do not.
  void set_config_problem(std::string_view problem);
  void set_observe_only(bool observe_only);

  // In Prometheus's text format.
  [[nodiscard]] std::string render_metrics(const scheduler::Summary& summary,
                                           const Warmth& warmth = {});
  [[nodiscard]] const History& history() const { return history_; }
  [[nodiscard]] admin::v1::HistoryResponse find_pulls(
      const admin::v1::HistoryRequest& request) const;
  [[nodiscard]] admin::v1::ReportResponse report(const admin::v1::ReportRequest& request) const;
  [[nodiscard]] const std::string& config_problem() const { return config_problem_; }
  // Why the history is not being saved; empty if it is, or has no place on disk.
  [[nodiscard]] std::string history_problem() const;

 private:
  std::unique_ptr<Metrics> metrics_;
  History history_;
  std::unique_ptr<HistoryStore> store_;
  std::unique_ptr<Waits> waits_;
  std::unique_ptr<KubeletPolls> kubelet_;
  std::string config_problem_;
};

}  // namespace pulld::telemetry
