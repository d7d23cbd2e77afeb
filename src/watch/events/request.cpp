#include "request.hpp"

#include <absl/strings/ascii.h>
#include <absl/time/time.h>
#include <fmt/core.h>

#include <array>

#include "../api/url.hpp"
#include "../document.hpp"

namespace pulld::watch {
namespace {

// It leaves room for the rest within the 253 bytes of a name.
constexpr std::size_t pod_name_bytes = 200;

std::string name_of(Reason reason) {
  constexpr std::array names{"PullWaiting", "PullProgress", "PullStalled", "PullRetrying"};
  return names.at(static_cast<std::size_t>(reason));
}

std::string event_name(const EventWrite& write) {
  std::string pod = write.pod.name.substr(0, pod_name_bytes);
  pod.erase(pod.find_last_not_of(".-") + 1);
  return fmt::format("{}.{}.{:x}", pod, absl::AsciiStrToLower(name_of(write.reason)),
                     std::hash<std::string>{}(write.pod.uid));
}

}  // namespace

ApiRequest event_request(const EventWrite& write, const std::string& node_name,
                         std::chrono::system_clock::time_point reported) {
  const std::string events =
      fmt::format("/api/v1/namespaces/{}/events", percent_encode(write.pod.pod_namespace));
  const std::string time =
      absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromChrono(reported), absl::UTCTimeZone());
  const std::string news = fmt::format(R"("message":{},"count":{},"lastTimestamp":"{}")",
                                       json_string(write.message), write.count, time);
  if (write.exists) {
    return {.method = "PATCH",
            .path = events + '/' + percent_encode(event_name(write)),
            .content_type = "application/merge-patch+json",
            .body = '{' + news + '}'};
  }
  const bool is_warning = write.reason == Reason::stalled || write.reason == Reason::retrying;
  return {
      .method = "POST",
      .path = events,
      .content_type = "application/json",
      .body = fmt::format(
          R"({{"apiVersion":"v1","kind":"Event","metadata":{{"name":{event},"namespace":{ns}}},)"
          R"("involvedObject":{{"apiVersion":"v1","kind":"Pod","namespace":{ns},"name":{pod},)"
          R"("uid":{uid}}},"source":{{"component":"pulld","host":{node}}},)"
          R"("reportingComponent":"pulld","reportingInstance":{node},"type":"{type}",)"
          R"("reason":"{reason}","firstTimestamp":"{time}",{news}}})",
          fmt::arg("event", json_string(event_name(write))),
          fmt::arg("ns", json_string(write.pod.pod_namespace)),
          fmt::arg("pod", json_string(write.pod.name)), fmt::arg("uid", json_string(write.pod.uid)),
          fmt::arg("node", json_string(node_name)),
          fmt::arg("type", is_warning ? "Warning" : "Normal"),
          fmt::arg("reason", name_of(write.reason)), fmt::arg("time", time),
          fmt::arg("news", news))};
}

}  // namespace pulld::watch
