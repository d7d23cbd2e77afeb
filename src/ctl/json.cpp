#include "json.hpp"

#include <absl/time/time.h>

#include <cmath>
#include <ctime>
#include <functional>
#include <nlohmann/json.hpp>

#include "failure.hpp"
#include "pulld/base/version.hpp"
#include "pulld/config/yaml.hpp"
#include "report.hpp"
#include "warmth.hpp"

namespace pulld::ctl {
namespace {

using Json = nlohmann::ordered_json;

// ASCII only, so that it is as safe for a terminal as the tables are.
std::string dump(const Json& json, JsonLayout layout = JsonLayout::indented) {
  const int indent = layout == JsonLayout::indented ? 2 : -1;
  return json.dump(indent, ' ', true, Json::error_handler_t::replace) + "\n";
}

double seconds(double exact) {
  return std::round(exact * 1000) / 1000;
}

Json or_null(bool present, Json value) {
  return present ? std::move(value) : Json{};
}

Json pod_json(const api::Pod& pod) {
  return {{"namespace", pod.pod_namespace()}, {"name", pod.name()}};
}

Json error_json(const api::AttemptError& error) {
  return {{"attempt", error.attempt()}, {"code", error.code()}, {"text", error.text()}};
}

template <class Items, class Convert>
Json list(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json active_json(const api::ActivePull& pull) {
  return {{"id", pull.id()},
          {"image", pull.image()},
          {"pods", list(pull.pods(), pod_json)},
          {"priority", pull.priority()},
          {"state", pull.state()},
          {"aside", pull.aside()},
          {"ahead", pull.ahead()},
          {"attempts", pull.attempts()},
          {"ageSeconds", seconds(pull.age_seconds())},
          {"totalBytes", or_null(pull.has_total_bytes(), pull.total_bytes())},
          {"doneBytes", pull.done_bytes()},
          {"bytesPerSecond", std::llround(pull.bytes_per_second())},
          {"secondsLeft", or_null(pull.has_seconds_left(), seconds(pull.seconds_left()))},
          {"reason", pull.reason()},
          {"explanation", pull.explanation()},
          {"lastError", or_null(pull.has_last_error(), error_json(pull.last_error()))}};
}

std::string rfc3339(std::time_t time) {
  return absl::FormatTime("%FT%TZ", absl::FromTimeT(time), absl::UTCTimeZone());
}

template <class Number>
Json if_known(const std::optional<Number>& number) {
  return or_null(number.has_value(), number.value_or(0));
}

Json waited_json(const api::WaitTimes& waited) {
  return {{"total", seconds(total(waited))},
          {"queued", seconds(waited.queued())},
          {"downloading", or_null(is_split(waited), seconds(waited.downloading()))},
          {"unpacking", or_null(is_split(waited), seconds(waited.unpacking()))},
          {"downloadingOrUnpacking", seconds(waited.downloading_or_unpacking())},
          {"retrying", seconds(waited.retrying())}};
}

Json wait_json(const api::PodWait& wait) {
  Json json = pod_json(wait.pod());
  json["result"] = wait.result();
  json["reason"] = or_null(!wait.reason().empty(), wait.reason());
  json["continuedIn"] = or_null(wait.continued_in() > 0, wait.continued_in());
  json["waitedSeconds"] = waited_json(wait.waited());
  return json;
}

Json finished_json(const api::FinishedPull& pull) {
  return {{"id", pull.id()},
          {"image", pull.image()},
          {"pod", pod_json(pull.pod())},
          {"priority", pull.priority()},
          {"result", pull.result()},
          {"ahead", pull.ahead()},
          {"attempts", pull.attempts()},
          {"finishedAt", rfc3339(pull.finished_unix_seconds())},
          {"downloadedBytes", pull.downloaded_bytes()},
          {"queuedSeconds", seconds(pull.queued_seconds())},
          {"retryingSeconds", seconds(pull.retrying_seconds())},
          {"downloadSeconds", seconds(pull.download_seconds())},
          {"unpackSeconds", seconds(pull.unpack_seconds())},
          {"outageFallback", pull.outage_fallback()},
          {"errors", list(pull.errors(), error_json)},
          {"reason", or_null(!pull.reason().empty(), pull.reason())},
          {"pods", list(pull.pods(), wait_json)},
          {"podsLeftOut", pull.pods_left_out()}};
}

Json measured_json(const api::Measured& measured) {
  return {{"bytes", if_known(known_bytes(measured))},
          {"count", measured.count()},
          {"unmeasured", measured.unmeasured()}};
}

Json survived_json(const api::Survived& trouble) {
  return {{"count", trouble.count()}, {"survived", trouble.survived()}};
}

const char* mode_name(bool observe_only) {
  return observe_only ? "observe" : "schedule";
}

Json mode_json(const api::ModeReport& mode) {
  const api::Figures& figures = mode.figures();
  const std::optional<double> mean = mean_wait(figures);
  return {{"mode", mode_name(mode.observe_only())},
          {"seconds", seconds(mode.seconds())},
          {"calls",
           {{"served", figures.calls_served()},
            {"failed", figures.calls_failed()},
            {"cancelled", figures.calls_cancelled()},
            {"refused", figures.calls_refused()}}},
          {"waitedSeconds", waited_json(figures.waited())},
          {"meanWaitSeconds", or_null(mean.has_value(), seconds(mean.value_or(0)))},
          {"longestWaitSeconds", or_null(mean && !longest_wait_is_partial(figures),
                                         seconds(figures.longest_wait_seconds()))},
          {"stalls", or_null(shows_stalls(figures), survived_json(figures.stalls()))},
          {"retries", survived_json(figures.retries())},
          {"downloaded", measured_json(figures.downloaded())},
          {"savedByMerging", measured_json(figures.merged())},
          {"savedByCancelling", measured_json(figures.cancelled())},
          {"lostByPausing", measured_json(figures.paused())}};
}

Json pre_pull_json(const api::PrePull& entry) {
  return {{"image", entry.image()},
          {"state", entry.state()},
          {"reason", or_null(!entry.reason().empty(), entry.reason())},
          {"cause", or_null(!entry.cause().empty(), entry.cause())},
          {"keptPrivate", entry.kept_private()}};
}

Json pin_json(const api::Pin& pin) {
  return {{"pattern", pin.pattern()}, {"images", list(pin.images(), std::identity{})}};
}

Json cancelled_json(const api::CancelledPull& pull) {
  return {{"id", or_null(pull.id() != 0, pull.id())},
          {"image", pull.image()},
          {"callersCancelled", pull.callers_cancelled()},
          {"callersLeft", pull.callers_left()}};
}

Json outcome_json(const PullOutcome& outcome) {
  return {{"image", outcome.image},
          {"imageRef", or_null(!outcome.error, outcome.image_ref)},
          {"keptPrivate", or_null(!outcome.error, outcome.kept_private)},
          {"error", or_null(outcome.error.has_value(), outcome.error.value_or(""))}};
}

Json yaml_json(const config::yaml::Node& node) {
  using Kind = config::yaml::Node::Kind;
  if (node.kind == Kind::null) return nullptr;
  if (node.kind == Kind::sequence) return list(node.items, yaml_json);
  if (node.kind == Kind::mapping) {
    Json object = Json::object();
    for (const auto& entry : node.entries) object[entry.key] = yaml_json(entry.value);
    return object;
  }
  // pulld writes numbers and booleans as JSON does, and quotes a string that looks like one.
  Json typed = Json::parse(node.text, nullptr, false);
  return !node.quoted && (typed.is_number() || typed.is_boolean()) ? typed : Json(node.text);
}

}  // namespace

std::string to_json(const api::StatusResponse& status, JsonLayout layout) {
  const api::Daemon& daemon = status.daemon();
  return dump(
      {{"runtime",
        {{"socket", daemon.runtime_socket()},
         {"reachable", daemon.runtime_reachable()},
         {"containerdVersion",
          or_null(!daemon.containerd_version().empty(), daemon.containerd_version())},
         {"crioVersion", or_null(!daemon.crio_version().empty(), daemon.crio_version())},
         {"showsProgress", daemon.shows_progress()},
         {"maySharePermits", daemon.may_share_permits()},
         {"canKeepPrivate", daemon.can_keep_private()}}},
       {"watch",
        {{"connected", daemon.watch_connected()},
         {"problem", or_null(!daemon.watch_problem().empty(), daemon.watch_problem())}}},
       {"mode", mode_name(daemon.observe_only())},
       {"configProblem", or_null(!daemon.config_problem().empty(), daemon.config_problem())},
       {"historyProblem", or_null(!daemon.history_problem().empty(), daemon.history_problem())},
       {"kubeletConnected", daemon.kubelet_connected()},
       {"privatePulls", daemon.private_pulls()},
       {"linkBytesPerSecond", std::llround(daemon.link_bytes_per_second())},
       {"pausedSeconds", seconds(daemon.paused_seconds())},
       {"pulls", list(status.pulls(), active_json)}},
      layout);
}

std::string to_json(const api::HistoryResponse& history) {
  return dump({{"pulls", list(history.pulls(), finished_json)}});
}

std::string to_json(const api::ReportResponse& report) {
  const auto time = [&report](double unix_seconds) {
    return or_null(report.has_covered(), rfc3339(static_cast<std::time_t>(unix_seconds)));
  };
  return dump({{"since", time(report.covered().since())},
               {"until", time(report.covered().until())},
               {"modes", list(report.modes(), mode_json)},
               {"waitingCalls", report.waiting_calls()}});
}

std::string to_json(const api::WarmResponse& warmth) {
  return dump({{"warm", is_warm(warmth)},
               {"prePulls", list(warmth.pre_pulls(), pre_pull_json)},
               {"pins", list(warmth.pins(), pin_json)}});
}

std::string to_json(const api::CancelResponse& cancelled) {
  return dump({{"pulls", list(cancelled.pulls(), cancelled_json)}});
}

std::string to_json(const api::PauseRequest& pause) {
  return dump({{"pausedSeconds", seconds(pause.seconds())}});
}

std::string to_json(const api::ConfigResponse& config) {
  std::string text;
  for (const std::string& line : config.yaml_lines()) text.append(line).append("\n");
  const auto parsed = config::yaml::parse(text, "pulld");
  if (parsed.documents.empty()) throw Failure{Exit::failed, "pulld's settings do not parse"};
  return dump(yaml_json(parsed.documents.front()));
}

std::string to_json(const std::vector<PullOutcome>& outcomes) {
  return dump({{"pulls", list(outcomes, outcome_json)}});
}

std::string versions_json(const std::optional<std::string>& daemon_version) {
  return dump({{"pullctl", version()},
               {"pulld", or_null(daemon_version.has_value(), daemon_version.value_or(""))}});
}

}  // namespace pulld::ctl
