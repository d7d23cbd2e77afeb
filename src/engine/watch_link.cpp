#include "watch_link.hpp"

#include <utility>

#include "proto/cri.pb.h"
#include "proto/watch.pb.h"
#include "pulld/base/limits.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::engine {
namespace {

namespace api = watch::v1;
namespace log = telemetry::log;

template <class From, class To>
void copy_pairs(const From& from, To& to) {
  for (const api::Pair& pair : from) {
    // The kubelet sets these itself. A pod's author must not pass its pod off as a static one.
    if (pair.key().starts_with("kubernetes.io/config.")) continue;
    cri::Pair& copy = *to.Add();
    copy.set_key(pair.key());
    copy.set_value(pair.value());
  }
}

PodNeeds needs_of(const api::Pod& pod) {
  cri::PodSandboxConfig sandbox;
  sandbox.mutable_metadata()->set_name(pod.name());
  sandbox.mutable_metadata()->set_uid(pod.uid());
  sandbox.mutable_metadata()->set_pod_namespace(pod.pod_namespace());
  copy_pairs(pod.labels(), *sandbox.mutable_labels());
  copy_pairs(pod.annotations(), *sandbox.mutable_annotations());
  // The kubelet adds these last, over any that the pod's author has set.
  for (const auto& [key, value] : {std::pair{"io.kubernetes.pod.name", &pod.name()},
                                   std::pair{"io.kubernetes.pod.namespace", &pod.pod_namespace()},
                                   std::pair{"io.kubernetes.pod.uid", &pod.uid()}}) {
    cri::Pair& label = *sandbox.add_labels();
    label.set_key(key);
    label.set_value(*value);
  }
  PodNeeds needs{pod.uid(), pod.pod_namespace(), sandbox.SerializeAsString()};
  for (const api::Image& image : pod.images())
    needs.images.push_back({image.name(), image.always()});
  return needs;
}

Logins logins_of(const api::Logins& answer) {
  Logins found{.problem = abridge(answer.problem(), limits::shown_text_bytes)};
  for (const api::Login& login : answer.logins()) {
    found.logins.push_back({login.username(), login.password(), login.from_pod_secret()});
  }
  return found;
}

api::Report::Reason reason_of(Report::Reason reason) {
  switch (reason) {
    case Report::Reason::waiting:
      return api::Report::WAITING;
    case Report::Reason::progress:
      return api::Report::PROGRESS;
    case Report::Reason::stalled:
      return api::Report::STALLED;
    case Report::Reason::retrying:
      break;
  }
  return api::Report::RETRYING;
}

std::string encode(const std::string& uid, const Report& report, bool is_over) {
  api::ToWatch message;
  api::Report& out = *message.mutable_report();
  out.set_pod_uid(uid);
  out.set_pod_namespace(report.pod_namespace);
  out.set_pod_name(report.pod_name);
  out.set_reason(is_over ? api::Report::OVER : reason_of(report.reason));
  if (!is_over) out.set_message(report.message);
  return message.SerializeAsString();
}

}  // namespace

void WatchLink::open(Send send) {
  close();
  send_ = std::move(send);
  problem_ = "it has not listed the pods yet";
  log::info("pulld-watch connected");
  listener_.watch_opened();
}

void WatchLink::receive(const std::string& from_watch) {
  api::FromWatch message;
  if (!message.ParseFromString(from_watch)) {
    return log::warning("a message from pulld-watch does not parse");
  }
  if (message.has_pod()) {
    listener_.pod_seen(needs_of(message.pod()), message.pod().priority());
  } else if (message.has_gone_uid()) {
    listener_.pod_gone(message.gone_uid());
  } else if (message.has_state()) {
    if (message.state().listed() || !message.state().problem().empty()) {
      problem_ = abridge(message.state().problem(), limits::shown_text_bytes);
    }
    if (message.state().listed()) listener_.pods_listed();
  } else if (const auto query = queries_.extract(message.logins().query())) {
    query.mapped()(logins_of(message.logins()));
  }
}

void WatchLink::close() {
  if (!std::exchange(send_, nullptr)) return;
  log::info("pulld-watch disconnected");
  problem_.clear();
  reports_.clear();
  for (const auto& [number, done] : std::exchange(queries_, {})) done({.answered = false});
  listener_.watch_closed();
}

void WatchLink::find_logins(const std::string& image, const std::string& pod_uid,
                            std::function<void(Logins)> done) {
  if (!is_open()) return done({.answered = false});
  api::ToWatch message;
  api::LoginQuery& query = *message.mutable_login_query();
  query.set_query(++queries_made_);
  query.set_image(image);
  query.set_pod_uid(pod_uid);
  queries_.emplace(queries_made_, std::move(done));
  send_(message.SerializeAsString());
}

void WatchLink::report(std::map<std::string, Report> reports) {
  if (!is_open()) return;
  for (const auto& [uid, report] : reports) {
    reports_.erase(uid);
    send_(encode(uid, report, false));
  }
  for (const auto& [uid, report] : reports_) send_(encode(uid, report, true));
  reports_ = std::move(reports);
}

}  // namespace pulld::engine
