#include "service.hpp"

#include <systemd/sd-daemon.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <csignal>
#include <cstdlib>

#include "api/client.hpp"
#include "events/writer.hpp"
#include "link.hpp"
#include "logins/docker_config.hpp"
#include "outbox.hpp"
#include "proto/watch.pb.h"
#include "pulld/base/version.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::watch {
namespace {

namespace asio = boost::asio;
namespace log = telemetry::log;

NodeLoginSources login_sources(const Options& options) {
  const char* home = std::getenv("HOME");
  return {docker_config_paths(options.root_dir, home != nullptr ? home : ""),
          options.provider_config, options.provider_bin_dir};
}

std::optional<Reason> reason_of(const v1::Report& report) {
  switch (report.reason()) {
    case v1::Report::WAITING:
      return Reason::waiting;
    case v1::Report::PROGRESS:
      return Reason::progress;
    case v1::Report::STALLED:
      return Reason::stalled;
    case v1::Report::RETRYING:
      return Reason::retrying;
    default:
      return std::nullopt;
  }
}

// Wires the parts together.
class Service {
 public:
  Service(asio::io_context& io, rpc::Poller& poller, const Options& options)
      : api_{io, options.kubeconfig},
        pods_{{.changed = [this](const std::string& uid) { tell_pod(uid); },
               .left = [this](const PodName& pod) { events_.forget(pod); }}},
        outbox_{pods_},
        reflector_{io, api_, pods_, options.node_name,
                   [this](const WatchState& state) { tell_state(state); }},
        logins_{io, api_, pods_, login_sources(options)},
        events_{io, api_, [this] { return reflector_.node_name(); }},
        link_{io,
              poller,
              options.socket,
              {.opened = [this] { outbox_.start_over(); },
               .closed = [this] { forget_stream(); },
               .received = [this](const std::string& bytes) { receive(bytes); },
               .next_message = [this] { return outbox_.take(); }}} {
    link_.start();
    reflector_.start();
  }

 private:
  void tell_pod(const std::string& uid) {
    outbox_.pod_changed(uid);
    link_.flush();
  }

  void tell_state(const WatchState& state) {
    outbox_.state_changed(state);
    link_.flush();
  }

  void forget_stream() {
    ++stream_number_;
    // No OVER will come for them.
    events_.cancel_all();
  }

  void receive(const std::string& bytes) {
    v1::ToWatch message;
    if (!message.ParseFromString(bytes)) {
      log::warning("skipped a message from pulld that is not valid");
    } else if (message.has_login_query()) {
      answer(message.login_query());
    } else if (message.has_report()) {
      write_event(message.report());
    }
  }

  void answer(const v1::LoginQuery& query) {
    // pulld asks, but does not read the answers.
    if (outbox_.waiting_answers() >= limits::waiting_callers) {
      link_.reset();
      return;
    }
    logins_.find(query.image(), query.pod_uid(),
                 [this, number = query.query(), stream = stream_number_](const FoundLogins& found) {
                   log_login_problem(found.problem);
                   // The pulld of a later stream may use that number for another query.
                   if (stream != stream_number_) return;
                   outbox_.answer(number, found);
                   link_.flush();
                 });
  }

  void log_login_problem(const std::string& problem) {
    if (problem.empty() || problem == logged_login_problem_) return;
    logged_login_problem_ = problem;
    log::warning("some logins may be missing", {{"why", problem}});
  }

  void write_event(const v1::Report& report) {
    const PodName pod{report.pod_uid(), report.pod_namespace(), report.pod_name()};
    if (report.reason() == v1::Report::OVER) {
      events_.cancel(pod);
    } else if (const auto reason = reason_of(report); reason && pods_.knows(pod)) {
      events_.report(pod, *reason, report.message());
    }
  }

  ApiClient api_;
  PodTable pods_;
  Outbox outbox_;
  Reflector reflector_;
  LoginFinder logins_;
  EventWriter events_;
  Link link_;
  std::uint64_t stream_number_ = 0;
  std::string logged_login_problem_;
};

}  // namespace

void serve(const Options& options) {
  asio::io_context io{1};
  asio::signal_set signals{io, SIGINT, SIGTERM};
  signals.async_wait([&io](boost::system::error_code, int) { io.stop(); });
  // It changes the environment, so it comes before any thread. Plugins then cannot notify systemd.
  ::sd_notify(/*unset_environment=*/1, "READY=1");
  rpc::Poller poller{io};
  log::info("started", {{"version", version()}, {"kubeconfig", options.kubeconfig}});
  {
    // Its end kills the plugins that still run.
    Service service{io, poller, options};
    io.run();
  }
  log::info("stopped");
  log::flush();
  // The io_context's destructor would wait for a name lookup, which cannot be cancelled.
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace pulld::watch
