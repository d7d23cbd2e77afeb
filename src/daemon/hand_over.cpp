#include "hand_over.hpp"

#include <unistd.h>

#include <cstdlib>
#include <system_error>
#include <thread>
#include <utility>

#include "pulld/runtime/private_images.hpp"
#include "pulld/telemetry/log.hpp"
#include "pulld/telemetry/telemetry.hpp"
#include "service_manager.hpp"
#include "signals.hpp"
#include "unit_state.hpp"

namespace pulld::daemon {
namespace {

namespace log = telemetry::log;
using namespace std::chrono_literals;

constexpr Duration child_patience = 30s;
// For the privacy marks to be stored. What is left is the next process's, as after a crash.
constexpr Duration rest_patience = 2s;
// A client that is idle may not read the GOAWAY before its next call.
constexpr Duration client_patience = 10s;
constexpr Duration check_period = 100ms;
constexpr Duration unit_check_period = 500ms;

// Without its supervisor the process is out of systemd's reach, so it follows the unit by itself.
// This has a thread of its own, and works even if the event loop hangs.
void follow_unit(pid_t supervisor, const std::shared_ptr<std::atomic<bool>>& replaced) {
  for (UnitState unit; !unit.stopped; unit = ask_unit_state().value_or(UnitState{})) {
    if (unit.ready_pid != 0 && unit.ready_pid != supervisor) *replaced = true;
    std::this_thread::sleep_for(unit_check_period);
  }
  ::kill(::getpid(), SIGTERM);
  std::this_thread::sleep_for(stop_deadline - 2 * unit_check_period);
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace

HandOver::HandOver(boost::asio::io_context& io, const Options& options, Parts parts,
                   std::function<void()> stop)
    : options_{options}, parts_{parts}, stop_{std::move(stop)}, timer_{io}, limit_{io} {
  parts_.front.serve_stream(std::string{take_over_method},
                            [this](const auto& call) { greet(call); });
}

void HandOver::begin() {
  if (has_let_go()) return pass_on(SIGUSR2);
  if (phase_ != Phase::serving) return;
  phase_ = Phase::awaiting_successor;
  log::info("handing over; serving until the new process has started");
  if (const auto supervisor = service_manager::supervisor()) return await_restart(*supervisor);
  start_child();
}

void HandOver::start_child() {
  try {
    child_.emplace(options_.arguments, parts_.socket);
  } catch (const std::system_error& error) {
    log::error("cannot start the new process; this one serves on", {{"error", error.what()}});
    phase_ = Phase::serving;
    return;
  }
  timer_.after(child_patience, [this] { pass_on(SIGKILL); });
}

void HandOver::pass_on(int signal) {
  if (child_) child_->signal(signal);
}

void HandOver::check_child() {
  const auto how = child_ ? child_->reap() : std::nullopt;
  if (!how) return;
  child_.reset();
  if (has_let_go()) {
    log::info("the new process has ended", {{"with", *how}});
    return stop_();
  }
  log::error("the new process ended before it took over; this one serves on", {{"with", *how}});
  timer_.cancel();
  phase_ = Phase::serving;
}

void HandOver::await_restart(pid_t supervisor) {
  service_manager::leave_supervisor();
  std::thread{follow_unit, supervisor, replaced_}.detach();
  look_for_replacement();
}

// A pulld that knows no hand-over just begins to serve. The calls then move without their attempts.
void HandOver::look_for_replacement() {
  if (!*replaced_) return timer_.after(check_period, [this] { look_for_replacement(); });
  log::warning("the new process serves without having taken over; running pulls start again");
  let_go();
}

void HandOver::greet(const std::shared_ptr<rpc::IncomingCall>& call) {
  if (phase_ == Phase::serving) {
    return call->finish({rpc::Code::failed_precondition, "pulld: no hand-over has been asked for"});
  }
  if (ended_ || has_let_go()) return call->finish({rpc::Code::unavailable, "pulld: leaving"});
  successor_.emplace(call, Successor::Listener{.may_unlock = [this] { parts_.socket.give_up(); },
                                               .stopping = stop_});
  let_go();
}

void HandOver::let_go() {
  phase_ = Phase::letting_go;
  timer_.cancel();
  parts_.listener.stop();
  parts_.http.listen(std::nullopt);
  service_manager::sign_off(child_ ? std::optional{child_->pid()} : std::nullopt);
  const std::vector<pid_t> kubelets = parts_.front.kubelets();
  parts_.front.forward_to(parts_.socket.path(), [this] { tell_forwarded(); });
  parts_.telemetry.hand_over();
  const auto unfinished = std::make_shared<engine::Unfinished>(parts_.engine.let_go());
  parts_.telemetry.stop_saving_history();
  if (!successor_) unfinished->running.clear();
  log::info("the new process takes over", {{"open_calls", parts_.front.open_calls()},
                                           {"running_pulls", unfinished->running.size()}});

  parts_.runtime.private_images().when_at_rest(rest_patience, [this, unfinished, kubelets] {
    phase_ = Phase::forwarding;
    parts_.runtime.fall_silent();
    if (successor_) {
      successor_->send(std::exchange(*unfinished, {}), kubelets);
    } else {
      parts_.socket.give_up();
    }
    stop_when_idle(Instant::clock::now());
  });
  limit_.after(options_.hand_over_timeout, [this] {
    log::warning("the hand-over's time is up, so the calls that are still open fail",
                 {{"calls", parts_.front.open_calls()}, {"after", options_.hand_over_timeout}});
    stop_();
  });
}

// After two quick hand-overs, the calls of the process before this one may still be on their way.
void HandOver::tell_forwarded() {
  parts_.predecessor.when_forwarded([this] {
    if (successor_) successor_->tell_forwarded();
  });
}

void HandOver::stop_when_idle(Instant busy_at) {
  const Instant now = Instant::clock::now();
  const bool is_busy = parts_.front.open_calls() > 0 || parts_.socket.descriptor() >= 0 ||
                       (successor_ && successor_->has_attempts());
  const std::size_t own_connections = successor_ && successor_->is_connected() ? 1 : 0;
  if (is_busy) {
    busy_at = now;
  } else if (parts_.front.open_connections() <= own_connections ||
             now - busy_at >= client_patience) {
    if (!child_ || !parts_.predecessor.is_connected()) return stop_();
    log::info("staying until the process before this one has ended");
    return stop_after_predecessor();
  }
  timer_.after(check_period, [this, busy_at] { stop_when_idle(busy_at); });
}

// Without systemd this process is its predecessor's child. That one takes its end for the end of
// pulld, and reaches the newest process with signals only through it.
void HandOver::stop_after_predecessor() {
  if (!parts_.predecessor.is_connected()) return stop_when_idle({});
  timer_.after(check_period, [this] { stop_after_predecessor(); });
}

void HandOver::end() {
  ended_ = true;
  timer_.cancel();
  limit_.cancel();
  if (successor_) successor_->close();
}

}  // namespace pulld::daemon
