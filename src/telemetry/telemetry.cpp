#include "pulld/telemetry/telemetry.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "event_log.hpp"
#include "history_store.hpp"
#include "kubelet_polls.hpp"
#include "metrics.hpp"
#include "pulld/telemetry/log.hpp"
#include "waits.hpp"

namespace pulld::telemetry {
namespace {

Instant now() {
  return Instant::clock::now();
}

double unix_seconds() {
  return to_seconds(std::chrono::system_clock::now().time_since_epoch());
}

}  // namespace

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

Telemetry::Telemetry(const std::optional<std::string>& state_directory)
    : metrics_{std::make_unique<Metrics>()},
      store_{std::make_unique<HistoryStore>(state_directory, unix_seconds())},
      waits_{std::make_unique<Waits>(
          history_, Waits::Listener{.pull_ended =
                                        [this](api::FinishedPull pull) {
                                          store_->add(unix_seconds(), std::move(pull));
                                        },
                                    .counted =
                                        [this](const api::Figures& figures, bool observe_only) {
                                          metrics_->count(figures, observe_only);
                                          store_->add(unix_seconds(), figures, observe_only);
                                        }})},
      kubelet_{std::make_unique<KubeletPolls>()} {}

Telemetry::~Telemetry() {
  stop_saving_history();
}

void Telemetry::record(const scheduler::Event& event) {
  // The scheduler then ends its pulls as if pulld stopped, but they run on in the new process.
  if (waits_->has_handed_over()) return waits_->record(now(), event);
  metrics_->count(event);
  store_->note_pull_id(unix_seconds(), static_cast<std::uint64_t>(event.pull));
  waits_->record(now(), event);
  history_.record(event, std::chrono::system_clock::now());
  log_event(event);
}

void Telemetry::wait_began(scheduler::CallerId caller, const scheduler::Request& request,
                           bool from_cri) {
  waits_->began(caller, request, from_cri);
}

void Telemetry::wait_answered(const scheduler::Answer& answer, bool outage_fallback) {
  waits_->answered(now(), answer, outage_fallback);
}

void Telemetry::wait_withdrawn(scheduler::CallerId caller) {
  waits_->withdrawn(now(), caller);
}

void Telemetry::wait_refused(scheduler::CallerId caller, scheduler::PullId spare_id,
                             std::string_view reason) {
  waits_->refused(now(), caller, spare_id, reason);
}

void Telemetry::hand_over() {
  waits_->hand_over(now());
}

scheduler::PullId Telemetry::last_pull_id() const {
  return scheduler::PullId{store_->last_pull_id()};
}

void Telemetry::stop_saving_history() {
  store_->stop_saving(unix_seconds());
}

void Telemetry::connection_opened(int connection) {
  kubelet_->connection_opened(connection);
}

void Telemetry::image_call_arrived(int connection, Method method) {
  kubelet_->call_arrived(now(), connection, method);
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
  waits_->set_shows_progress(runtime.traits.shows_progress);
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

void Telemetry::set_config_problem(std::string_view problem) {
  config_problem_ = redact(problem);
}

void Telemetry::set_observe_only(bool observe_only) {
  metrics_->observe_only.Set(observe_only ? 1 : 0);
  waits_->set_observe_only(observe_only);
  store_->set_observe_only(unix_seconds(), observe_only);
}

std::string Telemetry::render_metrics(const scheduler::Summary& summary, const Warmth& warmth) {
  metrics_->kubelet_seen.Set(kubelet_->seen_lately(now()) ? 1 : 0);
  metrics_->failing_pods.Set(waits_->failing_pods(now()));
  metrics_->history_unsaved.Set(history_problem().empty() ? 0 : 1);
  // The scheduler's figure starts again whenever a pull has had a turn, however short.
  scheduler::Summary whole = summary;
  whole.longest_wait = std::max(summary.longest_wait, waits_->longest_queued(now()));
  return metrics_->render(whole, warmth);
}

api::HistoryResponse Telemetry::find_pulls(const api::HistoryRequest& request) const {
  return store_->find(request);
}

api::ReportResponse Telemetry::report(const api::ReportRequest& request) const {
  api::ReportResponse response = store_->report(unix_seconds(), request.period());
  if (!request.period().has_until()) {
    response.set_waiting_calls(static_cast<std::int64_t>(waits_->open_calls()));
  }
  return response;
}

std::string Telemetry::history_problem() const {
  return store_->state().problem();
}

}  // namespace pulld::telemetry
