#include "pulld/telemetry/telemetry.hpp"

#include <array>

#include "event_log.hpp"
#include "metrics.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::telemetry {

Method method_of(std::string_view path) {
  if (path.ends_with("/ImageStatus")) return Method::image_status;
  if (path.ends_with("/ImageFsInfo")) return Method::image_fs_info;
  if (path.ends_with("/ListImages")) return Method::list_images;
  if (path.ends_with("/StreamImages")) return Method::stream_images;
  if (path.ends_with("/RemoveImage")) return Method::remove_image;
  return Method::other;
}

std::string_view code_name(int code) {
  constexpr std::array names{
      "OK",       "Canceled",       "Unknown",          "InvalidArgument",   "DeadlineExceeded",
      "NotFound", "AlreadyExists",  "PermissionDenied", "ResourceExhausted", "FailedPrecondition",
      "Aborted",  "OutOfRange",     "Unimplemented",    "Internal",          "Unavailable",
      "DataLoss", "Unauthenticated"};
  return static_cast<std::size_t>(code) < names.size() ? names.at(code) : "Unknown";
}

std::string_view name(PrePullState state) {
  constexpr std::array names{"present", "coming", "retrying", "failed"};
  return names.at(static_cast<std::size_t>(state));
}

Telemetry::Telemetry(const std::optional<std::string>&) : metrics_{std::make_unique<Metrics>()} {}

void Telemetry::wait_began(scheduler::CallerId, const scheduler::Request&, bool) {}
void Telemetry::wait_answered(const scheduler::Answer&, bool) {}
void Telemetry::wait_withdrawn(scheduler::CallerId) {}
void Telemetry::wait_refused(scheduler::CallerId, scheduler::PullId, std::string_view) {}
void Telemetry::hand_over() {}
scheduler::PullId Telemetry::last_pull_id() const {
  return {};
}
void Telemetry::stop_saving_history() {}
void Telemetry::resume_saving_history() {}
void Telemetry::connection_opened(int) {}
void Telemetry::image_call_arrived(int, Method) {}
void Telemetry::set_config_problem(std::string_view) {}
void Telemetry::set_observe_only(bool) {}

Telemetry::~Telemetry() = default;

void Telemetry::record(const scheduler::Event& event) {
  metrics_->count(event);
  history_.record(event, std::chrono::system_clock::now());
  log_event(event);
}

void Telemetry::attempt_failed(scheduler::PullId pull, int code, std::string_view text,
                               const Credentials& credentials, bool for_prefetch) {
  const std::string safe = redact(text, credentials);
  history_.add_error(pull, code, safe);
  (for_prefetch ? log::debug : log::warning)(
      "attempt failed",
      {{"pull", static_cast<std::uint64_t>(pull)}, {"code", code_name(code)}, {"error", safe}});
}

void Telemetry::policy_violated(const PolicyViolation& violation) {
  metrics_->policy_violations.at(violation.audit_only ? 1 : 0)->Increment();
  log::warning(violation.audit_only ? "image policy would refuse this pull" : "pull refused",
               {{"image", violation.image},
                {"pod", pod_label(violation.pod_namespace, violation.pod_name)},
                {"reason", violation.reason}});
}

void Telemetry::outage_survived(const OutageFallback& fallback) {
  metrics_->outage_fallbacks.Increment();
  history_.note_outage_fallback(fallback.pull);
  log::warning("registry is down, so the image on the node is used",
               {{"pull", static_cast<std::uint64_t>(fallback.pull)},
                {"image", fallback.image},
                {"id", fallback.image_id},
                {"pod", pod_label(fallback.pod_namespace, fallback.pod_name)}});
}

void Telemetry::call_finished(Method method, int code, Duration elapsed) noexcept {
  metrics_->count_call(method, code, elapsed);
}

void Telemetry::set_runtime(scheduler::RuntimeState runtime) {
  metrics_->runtime_reachable.Set(runtime.reachable ? 1 : 0);
  metrics_->runtime_shows_progress.Set(runtime.traits.shows_progress ? 1 : 0);
}

void Telemetry::set_leases(std::size_t count, Bytes idle_bytes) {
  metrics_->leases.Set(static_cast<double>(count));
  metrics_->idle_lease_bytes.Set(static_cast<double>(idle_bytes));
}

void Telemetry::connection_refused(RefusedConnection reason) {
  metrics_->refused_connections.at(static_cast<std::size_t>(reason))->Increment();
}

void Telemetry::reload_finished(bool succeeded) {
  metrics_->reloads.at(succeeded ? 1 : 0)->Increment();
  metrics_->last_reload_successful.Set(succeeded ? 1 : 0);
}

void Telemetry::set_using_last_good_config(bool using_last_good) {
  metrics_->using_last_good_config.Set(using_last_good ? 1 : 0);
}

std::string Telemetry::render_metrics(const scheduler::Summary& summary, const Warmth& warmth) {
  return metrics_->render(summary, warmth);
}

}  // namespace pulld::telemetry
