#include "daemon.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <memory>
#include <thread>
#include <utility>

#include "child_process.hpp"
#include "configuration.hpp"
#include "hand_over.hpp"
#include "predecessor.hpp"
#include "pulld/base/version.hpp"
#include "pulld/engine/engine.hpp"
#include "pulld/rpc/poller.hpp"
#include "pulld/runtime/private_images.hpp"
#include "pulld/runtime/runtime.hpp"
#include "pulld/runtime/timer.hpp"
#include "pulld/runtime/upstream.hpp"
#include "pulld/server/admin.hpp"
#include "pulld/server/front.hpp"
#include "pulld/server/http_server.hpp"
#include "pulld/server/unix_listener.hpp"
#include "pulld/telemetry/log.hpp"
#include "pulld/telemetry/telemetry.hpp"
#include "service_manager.hpp"
#include "signals.hpp"
#include "supervisor.hpp"

namespace pulld::daemon {
namespace {

namespace asio = boost::asio;
namespace log = telemetry::log;
using server::ListeningSocket;

// The time for the last replies to reach their callers, for relayed calls to end, and for the
// records of private images to be removed.
constexpr Duration stop_grace = std::chrono::seconds{2};
// After a hand-over, how long calls wait for the runtime to be found, since no running attempt can
// be adopted before that; and how long those attempts then wait for their callers, if
// the old process does not say that all have come.
constexpr Duration adoption_patience = std::chrono::seconds{5};
// The SIGHUPs that come within this time after a reload are merged into one.
constexpr Duration reload_pause = std::chrono::milliseconds{100};

// gRPC's shutdown waits for ever on a write to a peer that does not read. Nothing is lost by not
// waiting: what outlasts pulld is in the runtime's leases.
void exit_at_stop_deadline() {
  std::thread{[] {
    std::this_thread::sleep_for(stop_deadline);
    log::warning("stopped without waiting for a peer that does not respond");
    log::flush();
    std::_Exit(EXIT_SUCCESS);
  }}.detach();
}

void report_failure(const std::exception& error) {
  log::error(error.what());
  service_manager::report_failure(error.what());
}

std::string describe_pool(const scheduler::Policy& policy) {
  if (!policy.max_parallel) return "any number of pulls at once";
  if (*policy.max_parallel == 1) return "one pull at a time";
  return fmt::format("up to {} pulls at once{}", *policy.max_parallel,
                     policy.adaptive ? " (auto)" : "");
}

std::string describe(const scheduler::Policy& policy) {
  return describe_pool(policy) + (policy.observe_only ? ", observing only" : "");
}

std::string describe(const runtime::Backend& backend) {
  return fmt::format("{} the runtime at {}", backend.answers() ? "using" : "waiting for",
                     backend.socket);
}

// Owns every part, and turns signals into calls on them.
class Daemon {
 public:
  Daemon(asio::io_context& io, rpc::Poller& poller, asio::signal_set& signals,
         const Options& options, Configuration configuration, ListeningSocket& socket,
         Predecessor& predecessor)
      : io_{io},
        signals_{signals},
        predecessor_{predecessor},
        configuration_{std::move(configuration)},
        telemetry_{service_manager::state_directory()},
        runtime_{io, poller, telemetry_, settings()},
        engine_{io, runtime_, telemetry_, settings()},
        front_{io,      poller,     runtime_,
               engine_, telemetry_, server::admin_methods(engine_, runtime_, telemetry_)},
        listener_{io, socket, telemetry_,
                  [this](Descriptor connection) { return front_.adopt(std::move(connection)); }},
        http_{
            io,
            {.metrics =
                 [this] { return telemetry_.render_metrics(engine_.summary(), engine_.warmth()); },
             .runtime_reachable = [this] { return engine_.backend().answers(); },
             .refresh =
                 [this](std::function<void()> done) {
                   runtime_.upstream().after_health_check(std::move(done));
                 }}},
        hand_over_{io,
                   options,
                   {socket, telemetry_, runtime_, engine_, front_, listener_, http_, predecessor},
                   [this] { stop(); }},
        watchdog_{io},
        adoption_{io},
        reload_pause_{io} {}

  void run() {
    inherit(predecessor_.take_inheritance());
    http_.listen(settings().metrics_address);
    engine_.on_backend_change([this] { report_status(); });
    await_signal();
    if (const auto interval = service_manager::watchdog_interval()) feed_watchdog(*interval);
    configuration_.save_as_last_good();
    report_status();
    try {
      io_.run();
    } catch (const std::exception& error) {
      // The destructors would wait for calls that only the event loop can end.
      report_failure(error);
      log::flush();
      std::_Exit(EXIT_FAILURE);
    }
    telemetry_.stop_saving_history();
    disk_writer_.join();
  }

 private:
  const config::Settings& settings() const { return configuration_.settings(); }

  void inherit(Predecessor::Inheritance inheritance) {
    const bool has_attempts = !inheritance.unfinished.running.empty();
    engine_.take_over(std::move(inheritance.unfinished));
    front_.expect_kubelets(std::move(inheritance.kubelets));
    if (!has_attempts) return listener_.start();
    const auto accept = [this] {
      listener_.start();
      adoption_.after(adoption_patience, [this] {
        log::warning("the old process has not passed on all its calls in time");
        engine_.end_take_over();
      });
      predecessor_.when_forwarded([this] {
        adoption_.cancel();
        engine_.end_take_over();
      });
    };
    adoption_.after(adoption_patience,
                    [accept, give_up = runtime_.upstream().when_reachable(accept)] {
                      give_up();
                      accept();
                    });
  }

  void await_signal() {
    signals_.async_wait([this](boost::system::error_code error, int number) {
      if (error || stopping_) return;
      await_signal();
      if (number == SIGCHLD) return hand_over_.check_child();
      if (number == SIGUSR2) return hand_over_.begin();
      hand_over_.pass_on(number == SIGHUP ? SIGHUP : SIGTERM);
      if (number != SIGHUP) {
        predecessor_.tell_to_stop();
        return stop();
      }
      reload_wanted_ = true;
      if (!reload_pause_.due()) reload_if_wanted();
    });
  }

  void reload_if_wanted() {
    if (!std::exchange(reload_wanted_, false) || hand_over_.has_let_go()) return;
    reload();
    reload_pause_.after(reload_pause, [this] { reload_if_wanted(); });
  }

  void reload() {
    const bool succeeded = configuration_.reload();
    if (succeeded) {
      log::configure(settings().log_format, settings().log_level);
      engine_.reconfigure(settings());
      asio::post(disk_writer_, [copy = configuration_] { copy.save_as_last_good(); });
      log::info("reloaded", {{"pool", describe(settings().scheduling)}});
    }
    telemetry_.reload_finished(succeeded);
    report_status();
  }

  void stop() {
    if (std::exchange(stopping_, true)) return;
    log::info("stopping");
    service_manager::report_stopping();
    exit_at_stop_deadline();
    listener_.stop();
    http_.listen(std::nullopt);
    reload_pause_.cancel();
    engine_.on_backend_change({});
    engine_.shut_down();
    engine_.end_take_over();
    hand_over_.end();
    const auto stopped = [this, left = std::make_shared<int>(2)] {
      if (--*left == 0) io_.stop();
    };
    front_.shut_down(stop_grace, stopped);
    if (hand_over_.is_silent()) return stopped();
    runtime_.private_images().when_at_rest(stop_grace, stopped);
  }

  // This runs on the event loop, so that systemd notices if the loop hangs.
  void feed_watchdog(Duration interval) {
    service_manager::feed_watchdog();
    watchdog_.expires_after(interval);
    watchdog_.async_wait([this, interval](boost::system::error_code error) {
      if (!error) feed_watchdog(interval);
    });
  }

  // pulld is ready without a runtime: the kubelet's calls wait for one.
  void report_status() {
    telemetry_.set_using_last_good_config(configuration_.using_last_good());
    const std::string discrepancy = configuration_.discrepancy();
    telemetry_.set_config_problem(discrepancy);
    service_manager::report_ready(fmt::format("Serving {}; {}{}{}", describe(settings().scheduling),
                                              describe(engine_.backend()),
                                              discrepancy.empty() ? "" : "; ", discrepancy));
  }

  asio::io_context& io_;
  asio::signal_set& signals_;
  Predecessor& predecessor_;
  Configuration configuration_;
  telemetry::Telemetry telemetry_;
  runtime::Runtime runtime_;
  engine::Engine engine_;
  server::Front front_;
  server::UnixListener listener_;
  server::HttpServer http_;
  HandOver hand_over_;
  asio::steady_timer watchdog_;
  runtime::Timer adoption_;
  runtime::Timer reload_pause_;
  bool reload_wanted_ = false;
  bool stopping_ = false;
  // Image pulls can keep the disk busy for seconds, and no call may wait for that.
  asio::thread_pool disk_writer_{1};
};

void run(const Options& options) {
  // From here on a signal waits for the event loop.
  const sigset_t handled = handled_signals();
  ::pthread_sigmask(SIG_BLOCK, &handled, nullptr);
  fork_under_supervisor();
  std::optional<ListeningSocket> socket = inherited_socket();
  asio::io_context io{1};
  // The loop may have no work of its own while gRPC's results are still to come.
  const auto work = asio::make_work_guard(io);
  rpc::Poller poller{io};
  asio::signal_set signals{io, SIGHUP, SIGINT, SIGTERM};
  signals.add(SIGUSR2);
  signals.add(SIGCHLD);
  asio::signal_set stop_signals{io, SIGINT, SIGTERM};
  ::pthread_sigmask(SIG_UNBLOCK, &handled, nullptr);

  Configuration configuration =
      Configuration::start(options.sources, service_manager::state_directory(),
                           socket ? std::optional{socket->path()} : std::nullopt);
  const config::Settings& settings = configuration.settings();
  log::configure(settings.log_format, settings.log_level);

  // The socket is claimed first, so that a second instance never adopts the first one's leases.
  if (!socket) socket.emplace(ListeningSocket::create(settings.listen_socket));
  Predecessor predecessor{io, poller};
  const auto stopped = std::make_shared<bool>(false);
  stop_signals.async_wait([stopped](boost::system::error_code error, int) { *stopped = !error; });
  if (!predecessor.claim(*socket, *stopped)) return;
  if (!server::same_socket(socket->path(), settings.listen_socket)) {
    log::warning(socket->lock_descriptor() < 0
                     ? "listenEndpoint has no effect, as systemd chose the socket; see pulld.socket"
                     : "listenEndpoint has no effect, as a hand-over keeps the socket",
                 {{"listenEndpoint", settings.listen_socket}});
  }
  log::info("serving", {{"version", version()},
                        {"pid", ::getpid()},
                        {"socket", socket->path()},
                        {"pool", describe(settings.scheduling)}});
  Daemon{io, poller, signals, options, std::move(configuration), *socket, predecessor}.run();
}

}  // namespace

int serve(const Options& options) {
  try {
    run(options);
    log::info("stopped");
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    report_failure(error);
    return EXIT_FAILURE;
  }
}

}  // namespace pulld::daemon
