#include "pulld/server/admin.hpp"

#include <algorithm>
#include <sstream>

#include "pinning.hpp"
#include "proto/admin.pb.h"
#include "proto/cri.pb.h"
#include "pulld/base/limits.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/base/text.hpp"
#include "pulld/base/version.hpp"
#include "pulld/config/render.hpp"
#include "pulld/image/reference.hpp"
#include "pulld/runtime/images.hpp"
#include "pulld/runtime/private_images.hpp"
#include "pulld/runtime/upstream.hpp"
#include "pulld/scheduler/names.hpp"
#include "pulld/telemetry/explain.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::server {
namespace {

namespace api = admin::v1;
namespace log = telemetry::log;
using engine::Engine;
using rpc::Code;
using scheduler::Priority;
using scheduler::PullStatus;
using telemetry::History;

constexpr Duration longest_pause = std::chrono::hours{24};

std::string shown(std::string_view text) {
  return printable(abridge(text, limits::shown_text_bytes));
}

template <class Enum>
std::string spelt(Enum value) {
  return std::string{scheduler::name(value)};
}

template <class Message>
rpc::Reply success(const Message& response) {
  return {.body = response.SerializeAsString()};
}

rpc::Reply unreadable() {
  return rpc::failure(Code::invalid_argument, "the request does not parse");
}

void fill(api::Pod& out, std::string_view pod_namespace, std::string_view name) {
  out.set_pod_namespace(shown(pod_namespace));
  out.set_name(shown(name));
}

void fill(api::AttemptError& out, const telemetry::AttemptError& error) {
  out.set_attempt(error.attempt);
  out.set_code(std::string{telemetry::code_name(error.code)});
  out.set_text(shown(error.text));
}

void fill(api::Daemon& out, const Engine& engine) {
  const runtime::Backend& backend = engine.backend();
  const scheduler::Summary summary = engine.summary();
  out.set_version(std::string{version()});
  out.set_runtime_socket(shown(backend.socket));
  out.set_runtime_reachable(backend.answers());
  out.set_containerd_version(shown(backend.containerd_version));
  if (backend.crio) out.set_crio_version(shown(backend.crio->version));
  if (backend.no_progress) {
    out.set_no_progress_cause(shown(backend.no_progress->cause));
    out.set_no_progress_fix(shown(backend.no_progress->fix));
  }
  out.set_range_refused_by(shown(backend.range_refused_by));
  out.set_shows_progress(backend.state.traits.shows_progress);
  out.set_may_share_permits(backend.state.traits.may_share_permits);
  out.set_link_bytes_per_second(summary.link_bytes_per_second);
  out.set_paused_seconds(to_seconds(summary.admissions_paused_for.value_or(Duration{})));
  const telemetry::WatchStatus watch = engine.warmth().watch;
  out.set_watch_connected(watch.connected);
  out.set_watch_problem(shown(watch.problem));
  out.set_kubelet_connected(watch.kubelet_connected);
  out.set_can_keep_private(backend.can_keep_private());
  out.set_private_pulls(engine.private_pulls());
  out.set_observe_only(engine.settings().scheduling.observe_only);
}

void fill(api::ActivePull& out, const PullStatus& pull, const History& history) {
  out.set_id(static_cast<std::uint64_t>(pull.pull));
  out.set_image(shown(pull.image));
  for (const auto& waiter : pull.waiters) {
    if (waiter.prefetch == pull.prefetch)
      fill(*out.add_pods(), waiter.pod_namespace, waiter.pod_name);
  }
  out.set_priority(spelt(pull.priority));
  out.set_state(spelt(pull.state));
  out.set_aside(pull.without_slot);
  out.set_ahead(pull.prefetch);
  out.set_attempts(pull.attempts);
  out.set_age_seconds(to_seconds(pull.age));
  if (pull.total) out.set_total_bytes(*pull.total);
  out.set_done_bytes(pull.done);
  out.set_bytes_per_second(pull.bytes_per_second);
  if (pull.time_left) out.set_seconds_left(to_seconds(*pull.time_left));
  out.set_reason(spelt(pull.reason));
  out.set_explanation(telemetry::explain(pull));
  if (const auto* error = history.last_error(pull.pull)) fill(*out.mutable_last_error(), *error);
}

rpc::Reply report_status(const Engine& engine, const telemetry::Telemetry& telemetry,
                         const api::StatusRequest& request) {
  api::StatusResponse response;
  api::Daemon& daemon = *response.mutable_daemon();
  fill(daemon, engine);
  daemon.set_config_problem(shown(telemetry.config_problem()));
  daemon.set_history_problem(telemetry.history_problem());
  if (request.daemon_only()) return success(response);
  const auto wanted = [&request](const scheduler::Waiter& waiter) {
    return shown(waiter.pod_name) == request.pod_name() &&
           (request.pod_namespace().empty() ||
            shown(waiter.pod_namespace) == request.pod_namespace());
  };
  for (const PullStatus& pull : engine.status()) {
    if (request.pod_name().empty() || std::ranges::any_of(pull.waiters, wanted)) {
      fill(*response.add_pulls(), pull, telemetry.history());
    }
  }
  return success(response);
}

rpc::Reply report_config(const Engine& engine) {
  api::ConfigResponse response;
  std::istringstream yaml{config::render(engine.settings())};
  for (std::string line; std::getline(yaml, line);) response.add_yaml_lines(printable(line));
  return success(response);
}

rpc::Reply report_warmth(const Engine& engine, const std::vector<privacy::Image>& images) {
  api::WarmResponse response;
  for (const telemetry::PrePullStatus& entry : engine.warmth().pre_pulls) {
    api::PrePull& out = *response.add_pre_pulls();
    out.set_image(shown(entry.image));
    out.set_state(std::string{name(entry.state)});
    out.set_reason(shown(entry.reason));
    out.set_kept_private(entry.kept_private);
    out.set_cause(std::string{entry.cause});
  }
  const Pins pins{engine.asked_by_digest(), images, true};
  for (const image::Pattern& pattern : engine.settings().pinned_images) {
    api::Pin& out = *response.add_pins();
    out.set_pattern(shown(pattern.text()));
    for (const privacy::Image& image : images) {
      for (const std::string& pinned : pins.names(image, {&pattern, 1}))
        out.add_images(shown(pinned));
    }
    std::sort(out.mutable_images()->begin(), out.mutable_images()->end());
  }
  return success(response);
}

OnHangUp warm(Engine& engine, const std::string& bytes, rpc::Respond respond) {
  if (!api::WarmRequest{}.ParseFromString(bytes)) {
    respond(unreadable());
    return {};
  }
  engine.check_images([&engine, respond = std::move(respond)](const auto& images) {
    respond(images
                ? report_warmth(engine, *images)
                : rpc::failure(Code::failed_precondition, "the runtime does not list its images"));
  });
  return {};
}

bool same_image(const std::string& one, const std::string& other) {
  const auto first = image::parse_reference(one);
  const auto second = image::parse_reference(other);
  return first && second ? first->name == second->name : one == other;
}

std::vector<scheduler::CallerId> targets_in(const PullStatus& pull,
                                            const api::CancelRequest& request) {
  const bool whole = (request.has_id() && request.id() == static_cast<std::uint64_t>(pull.pull)) ||
                     (request.has_image() && same_image(request.image(), pull.image));
  std::vector<scheduler::CallerId> callers;
  for (const auto& waiter : pull.waiters) {
    if (whole || (request.has_pod() && request.pod().name() == shown(waiter.pod_name) &&
                  request.pod().pod_namespace() == shown(waiter.pod_namespace))) {
      callers.push_back(waiter.caller);
    }
  }
  return callers;
}

rpc::Reply cancel(Engine& engine, const api::CancelRequest& request) {
  api::CancelResponse response;
  std::vector<scheduler::CallerId> cancelled;
  for (const PullStatus& pull : engine.status()) {
    const auto callers = targets_in(pull, request);
    if (callers.empty()) continue;
    cancelled.insert(cancelled.end(), callers.begin(), callers.end());
    api::CancelledPull& out = *response.add_pulls();
    out.set_id(static_cast<std::uint64_t>(pull.pull));
    out.set_image(shown(pull.image));
    out.set_callers_cancelled(static_cast<int>(callers.size()));
    out.set_callers_left(static_cast<int>(pull.waiters.size() - callers.size()));
    log::info("cancelled by the operator",
              {{"pull", out.id()}, {"image", pull.image}, {"callers", callers.size()}});
  }
  engine.cancel(cancelled, request.has_pod());
  if (request.has_image() && engine.cancel_pre_pull(request.image())) {
    response.add_pulls()->set_image(shown(request.image()));
  }
  return success(response);
}

rpc::Reply pause(Engine& engine, const api::PauseRequest& request) {
  const bool in_range = request.seconds() >= 0 && request.seconds() <= to_seconds(longest_pause);
  if (!in_range) return rpc::failure(Code::invalid_argument, "a pause lasts from 0s to 24h");
  const Duration duration = from_seconds(request.seconds());
  if (duration > Duration{}) {
    log::warning("admissions paused by the operator", {{"for", duration}});
  } else {
    log::info("admissions resumed by the operator");
  }
  engine.pause_admissions(duration);
  return success(api::PauseResponse{});
}

std::string cri_request(const api::PullRequest& request) {
  cri::PullImageRequest out;
  out.mutable_image()->set_image(request.image());
  auto& pod = *out.mutable_sandbox_config()->mutable_metadata();
  pod.set_pod_namespace(request.pod().pod_namespace());
  pod.set_name(request.pod().name());
  if (request.has_login()) {
    cri::AuthConfig& auth = *out.mutable_auth();
    auth.set_username(request.login().username());
    auth.set_password(request.login().password());
    auth.set_auth(request.login().auth());
    auth.set_identity_token(request.login().identity_token());
    auth.set_registry_token(request.login().registry_token());
  }
  return out.SerializeAsString();
}

bool stays_private(const api::PullRequest& request) {
  return request.has_login() && !request.for_all_pods();
}

// Unlike the kubelet, pullctl shows the error to a person, so it is redacted.
rpc::Reply pull_reply(const rpc::Reply& reply, const api::PullRequest& request, bool kept_private) {
  if (!reply.status.ok()) {
    const api::Login& login = request.login();
    const Credentials credentials{login.username(),       login.password(),
                                  login.auth(),           login.identity_token(),
                                  login.registry_token(), login_in(request.image())};
    return rpc::failure(reply.status.code, shown(redact(reply.status.message, credentials)));
  }
  api::PullResponse response;
  response.set_image_ref(shown(runtime::pulled_id(reply.body)));
  response.set_kept_private(kept_private);
  return success(response);
}

OnHangUp pull(Engine& engine, runtime::Runtime& runtime, const std::string& bytes,
              rpc::Respond respond) {
  api::PullRequest request;
  const bool parsed = request.ParseFromString(bytes);
  engine::Submission submission{.request = cri_request(request)};
  submission.from_cri = false;
  submission.holds_layers = stays_private(request);
  if (stays_private(request)) submission.secrecy = privacy::Secrecy::kept;
  for (const Priority priority : {Priority::critical, Priority::normal, Priority::background}) {
    if (request.priority() == name(priority)) submission.priority = priority;
  }
  if (!parsed || request.image().empty() || (!request.priority().empty() && !submission.priority)) {
    respond(rpc::failure(Code::invalid_argument, "a pull needs an image, and a known priority"));
    return {};
  }
  auto answered = [&runtime, request, done = std::move(respond)](const rpc::Reply& reply) {
    if (!reply.status.ok() || !stays_private(request))
      return done(pull_reply(reply, request, false));
    // The node may have had the image all along.
    runtime.find_image(cri_request(request), [request, reply, done](const auto& open) {
      done(pull_reply(reply, request, !open));
    });
  };
  const scheduler::CallerId caller = engine.submit(std::move(submission), std::move(answered));
  return [&engine, caller] { engine.withdraw(caller); };
}

// Makes a method of a function that answers at once.
template <class Request, class Answer>
UnaryHandler immediate(Answer answer) {
  return [answer](const std::string& bytes, const rpc::Respond& respond) {
    Request request;
    respond(request.ParseFromString(bytes) ? answer(request) : unreadable());
    return OnHangUp{};
  };
}

// For a method that says whether the runtime answers.
UnaryHandler after_health_check(runtime::Upstream& upstream, const UnaryHandler& handler) {
  return [&upstream, handler](const std::string& bytes, const rpc::Respond& respond) {
    upstream.after_health_check([handler, bytes, respond] { handler(bytes, respond); });
    return OnHangUp{};
  };
}

}  // namespace

Methods admin_methods(Engine& engine, runtime::Runtime& runtime,
                      const telemetry::Telemetry& telemetry) {
  const std::string service = "/pulld.admin.v1.Admin/";
  Methods methods;
  methods[service + "Status"] = after_health_check(
      runtime.upstream(), immediate<api::StatusRequest>([&](const auto& request) {
        return report_status(engine, telemetry, request);
      }));
  methods[service + "History"] = immediate<api::HistoryRequest>(
      [&](const auto& request) { return success(telemetry.find_pulls(request)); });
  methods[service + "Report"] = immediate<api::ReportRequest>(
      [&](const auto& request) { return success(telemetry.report(request)); });
  methods[service + "Config"] =
      immediate<api::ConfigRequest>([&](const auto&) { return report_config(engine); });
  methods[service + "Cancel"] =
      immediate<api::CancelRequest>([&](const auto& request) { return cancel(engine, request); });
  methods[service + "Pause"] =
      immediate<api::PauseRequest>([&](const auto& request) { return pause(engine, request); });
  methods[service + "Warm"] = [&](const std::string& bytes, rpc::Respond respond) {
    return warm(engine, bytes, std::move(respond));
  };
  methods[service + "Pull"] = [&](const std::string& bytes, rpc::Respond respond) {
    return pull(engine, runtime, bytes, std::move(respond));
  };
  return methods;
}

}  // namespace pulld::server
