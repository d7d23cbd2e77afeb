#include "commands.hpp"

#include <absl/time/clock.h>

#include <charconv>
#include <ctime>
#include <thread>

#include "client.hpp"
#include "filters.hpp"
#include "json.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/base/text.hpp"
#include "pulld/base/version.hpp"
#include "pulld/config/duration.hpp"
#include "pulld/config/load.hpp"
#include "report.hpp"
#include "terminal.hpp"
#include "views.hpp"
#include "warmth.hpp"

namespace pulld::ctl {
namespace {

api::StatusResponse fetch_status(const std::string& socket, const Filters& filters) {
  api::StatusRequest request;
  if (filters.pod) {
    const api::Pod pod = parse_pod(*filters.pod);
    request.set_pod_name(pod.name());
    request.set_pod_namespace(pod.pod_namespace());
  }
  return Client{socket}.call<api::StatusResponse>("Status", request);
}

// A pulld that has just started may still be reading its history.
template <class Response, class Request>
Response ask_history(const std::string& socket, const std::string& method, const Request& request) {
  const Instant deadline = Instant::clock::now() + std::chrono::seconds{10};
  Client client{socket};
  auto response = client.call<Response>(method, request);
  while (response.state().loading() && Instant::clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds{50});
    response = client.call<Response>(method, request);
  }
  if (response.state().loading()) {
    complain("pulld is still reading its history, so this lacks the time before it started");
  }
  if (!response.state().problem().empty()) {
    complain("the history is not being saved: " + response.state().problem());
  }
  return response;
}

api::Daemon fetch_daemon(const std::string& socket) {
  api::StatusRequest request;
  request.set_daemon_only(true);
  return Client{socket}.call<api::StatusResponse>("Status", request).daemon();
}

api::ConfigResponse fetch_config(const std::string& socket) {
  return Client{socket}.call<api::ConfigResponse>("Config", api::ConfigRequest{});
}

std::string yaml_of(const api::ConfigResponse& config) {
  std::string text;
  for (const std::string& line : config.yaml_lines()) text += printable(line) + '\n';
  return text;
}

void show_frame(const Invocation& invocation, const Filters& filters, LiveLines& live) {
  const api::StatusResponse status = fetch_status(invocation.socket, filters);
  const Screen screen = current_screen();
  if (invocation.json) return print(to_json(status, JsonLayout::one_line));
  Lines lines = status_view(status, screen, filters.pod);
  if (screen.columns) return live.show(std::move(lines));
  lines.emplace_back();
  print(lines);
}

api::CancelRequest cancel_request(const CancelOptions& options) {
  api::CancelRequest request;
  if (!options.pod.empty()) {
    const std::size_t slash = options.pod.find('/');
    if (slash == std::string::npos) throw Failure{Exit::usage, "--pod takes NAMESPACE/NAME"};
    request.mutable_pod()->set_pod_namespace(printable(options.pod.substr(0, slash)));
    request.mutable_pod()->set_name(printable(options.pod.substr(slash + 1)));
    return request;
  }
  const std::string& target = options.id_or_image;
  if (target.empty()) throw Failure{Exit::usage, "name a pull's id, an image, or a --pod"};
  std::uint64_t id = 0;
  const auto parsed = std::from_chars(target.data(), target.data() + target.size(), id);
  if (parsed.ec == std::errc{} && parsed.ptr == target.data() + target.size()) {
    request.set_id(id);
  } else {
    request.set_image(redact_name(target));  // pulld knows the pull by this name.
  }
  return request;
}

}  // namespace

Exit show_status(const Invocation& invocation, const Filters& filters) {
  const api::StatusResponse status = fetch_status(invocation.socket, filters);
  if (invocation.json) {
    print(to_json(status, JsonLayout::indented));
  } else {
    print(status_view(status, current_screen(), filters.pod));
  }
  return Exit::ok;
}

Exit watch_status(const Invocation& invocation, const Filters& filters) {
  LiveLines live;
  show_frame(invocation, filters, live);
  for (;;) {
    std::this_thread::sleep_for(std::chrono::seconds{1});
    try {
      show_frame(invocation, filters, live);
    } catch (const Failure& failure) {
      if (failure.code() != Exit::unreachable) throw;
      if (const Screen screen = current_screen(); screen.columns && !invocation.json) {
        live.show({render_line({failure.what(), Tone::bad}, screen)});
      } else {
        complain(failure.what());
      }
    }
  }
}

Exit cancel(const Invocation& invocation, const CancelOptions& options) {
  const auto cancelled =
      Client{invocation.socket}.call<api::CancelResponse>("Cancel", cancel_request(options));
  if (invocation.json) {
    print(to_json(cancelled));
  } else {
    print(cancel_view(cancelled));
  }
  if (cancelled.pulls().empty()) {
    throw Failure{Exit::failed,
                  "no pull matches " + redact_name(options.id_or_image) + options.pod};
  }
  return Exit::ok;
}

Exit pause_admissions(const Invocation& invocation, Duration duration) {
  api::PauseRequest request;
  request.set_seconds(to_seconds(duration));
  Client{invocation.socket}.call<api::PauseResponse>("Pause", request);
  if (invocation.json) {
    print(to_json(request));
  } else if (duration == Duration{}) {
    print("Admissions resumed.\n");
  } else {
    print("No new pull starts for " + config::format_duration(duration) +
          "; running ones go on.\n");
  }
  return Exit::ok;
}

Exit show_history(const Invocation& invocation, const Filters& filters) {
  constexpr unsigned usual_last = 20;
  const bool filtered = filters.pod || filters.image || filters.since || filters.until;
  if (filters.image == "") throw Failure{Exit::usage, "--image takes an image's name"};
  api::HistoryRequest request;
  if (filters.pod) *request.mutable_pod() = parse_pod(*filters.pod);
  request.set_image(filters.image.value_or(""));
  *request.mutable_period() = parse_period(filters.since, filters.until, absl::Now());
  request.set_last(filters.last.value_or(filtered ? 0 : usual_last));

  const auto history = ask_history<api::HistoryResponse>(invocation.socket, "History", request);
  if (history.dropped_until_unix_seconds() > 0) {
    const auto until = static_cast<double>(history.dropped_until_unix_seconds());
    complain("some pulls that ended up to " + local_time(until) + " were dropped to make room");
  }
  if (invocation.json) {
    print(to_json(history));
  } else if (history.pulls().empty() && filtered) {
    print("No finished pull matches.\n");
  } else {
    print(history_view(history, std::time(nullptr), current_screen()));
  }
  return Exit::ok;
}

Exit show_report(const Invocation& invocation, const Filters& filters) {
  api::ReportRequest request;
  *request.mutable_period() = parse_period(filters.since, filters.until, absl::Now());
  const auto report = ask_history<api::ReportResponse>(invocation.socket, "Report", request);
  if (invocation.json) {
    print(to_json(report));
  } else {
    print(report_view(report, current_screen()));
  }
  return Exit::ok;
}

Exit show_warmth(const Invocation& invocation) {
  const auto warmth = Client{invocation.socket}.call<api::WarmResponse>("Warm", api::WarmRequest{});
  if (invocation.json) {
    print(to_json(warmth));
  } else {
    print(warmth_view(warmth, current_screen()));
  }
  return is_warm(warmth) ? Exit::ok : Exit::failed;
}

Exit show_config(const Invocation& invocation) {
  const api::ConfigResponse config = fetch_config(invocation.socket);
  print(invocation.json ? to_json(config) : yaml_of(config));
  return Exit::ok;
}

Exit show_version(const Invocation& invocation) {
  const auto show = [&invocation](const std::optional<std::string>& daemon) {
    if (invocation.json) return print(versions_json(daemon));
    print("pullctl " + std::string{version()} + "\n");
    if (daemon) print("pulld " + printable(*daemon) + "\n");
  };
  try {
    show(fetch_daemon(invocation.socket).version());
  } catch (const Failure&) {
    show(std::nullopt);
    throw;
  }
  return Exit::ok;
}

setup::DaemonReport ask_daemon(const std::string& socket) {
  try {
    const api::Daemon daemon = fetch_daemon(socket);
    return {.runtime_reachable = daemon.runtime_reachable(),
            .runtime_socket = daemon.runtime_socket(),
            .progress_available = daemon.shows_progress(),
            .no_progress_cause = daemon.no_progress_cause(),
            .no_progress_fix = daemon.no_progress_fix(),
            .range_refused_by = daemon.range_refused_by(),
            .kubelet_connected = daemon.kubelet_connected(),
            .watch_connected = daemon.watch_connected(),
            .watch_problem = daemon.watch_problem(),
            .can_keep_private = daemon.can_keep_private(),
            .private_pulls = daemon.private_pulls(),
            .settings = config::parse({{"pulld", yaml_of(fetch_config(socket))}}).settings};
  } catch (const Failure& failure) {
    return {.error = failure.what()};
  }
}

// This is the call with which the kubelet checks its image service.
std::optional<std::string> try_image_call(const std::string& socket) {
  const rpc::Status status = Client{socket}.try_call("/runtime.v1.ImageService/ImageFsInfo");
  if (status.ok()) return std::nullopt;
  return status.message;
}

}  // namespace pulld::ctl
