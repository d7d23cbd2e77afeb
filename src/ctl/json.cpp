#include "json.hpp"

#include <absl/time/time.h>

#include <cmath>
#include <ctime>
#include <functional>
#include <nlohmann/json.hpp>

#include "failure.hpp"
#include "pulld/base/version.hpp"
#include "pulld/config/yaml.hpp"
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
          {"errors", list(pull.errors(), error_json)}};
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
  return dump({{"runtime",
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
