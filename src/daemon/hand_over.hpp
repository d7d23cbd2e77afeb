#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "child_process.hpp"
#include "command_line.hpp"
#include "predecessor.hpp"
#include "pulld/engine/engine.hpp"
#include "pulld/runtime/timer.hpp"
#include "pulld/server/front.hpp"
#include "pulld/server/http_server.hpp"
#include "pulld/server/unix_listener.hpp"
#include "successor.hpp"

namespace pulld::daemon {

// The old process's part in a hand-over. It serves as before until the new one asks to take over,
// so a new one that does not start costs nothing. Then it lets go of all that only one process may
// own, and stays to pass its open calls on. docs/reliability.md has the steps.
class HandOver {
 public:
  struct Parts {
    server::ListeningSocket& socket;
    telemetry::Telemetry& telemetry;
    runtime::Runtime& runtime;
    engine::Engine& engine;
    server::Front& front;
    server::UnixListener& listener;
    server::HttpServer& http;
    Predecessor& predecessor;
  };

  // `stop` ends the process as SIGTERM does.
  HandOver(boost::asio::io_context& io, const Options& options, Parts parts,
           std::function<void()> stop);

  // Has the next pulld started.
  void begin();
  // Whoever started this process may know only its pid, so a signal is meant for its child too.
  void pass_on(int signal);
  // After SIGCHLD.
  void check_child();
  // The process is stopping.
  void end();

  // The engine is shut down, and the socket is no longer served.
  [[nodiscard]] bool has_let_go() const { return phase_ >= Phase::letting_go; }
  // The leases and the marks are the next process's.
  [[nodiscard]] bool is_silent() const { return phase_ == Phase::forwarding; }

 private:
  enum class Phase { serving, awaiting_successor, letting_go, forwarding };

  void start_child();
  void await_restart(pid_t supervisor);
  void look_for_replacement();
  void greet(const std::shared_ptr<rpc::IncomingCall>& call);
  void let_go();
  void tell_forwarded();
  void stop_when_idle(Instant busy_at);
  void stop_after_predecessor();

  const Options& options_;
  Parts parts_;
  std::function<void()> stop_;
  Phase phase_ = Phase::serving;
  bool ended_ = false;
  std::optional<ChildProcess> child_;
  std::optional<Successor> successor_;
  // Set by another thread: systemd has started a pulld, and that is ready.
  std::shared_ptr<std::atomic<bool>> replaced_ = std::make_shared<std::atomic<bool>>(false);
  runtime::Timer timer_;
  runtime::Timer limit_;
};

}  // namespace pulld::daemon
