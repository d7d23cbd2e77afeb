#include "supervisor.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <future>
#include <optional>
#include <system_error>
#include <thread>

#include "pulld/telemetry/log.hpp"
#include "service_manager.hpp"
#include "signals.hpp"
#include "unit_state.hpp"

namespace pulld::daemon {
namespace {

namespace log = telemetry::log;
using Clock = Instant::clock;

// It leaves the child the time that it needs to stop.
constexpr Duration systemd_patience = std::chrono::seconds{2};

int checked(int result, const char* step) {
  if (result < 0) throw std::system_error{errno, std::generic_category(), step};
  return result;
}

// systemd sends SIGTERM for a restart as for a stop.
bool is_restart() {
  std::packaged_task<std::optional<UnitState>()> ask{ask_unit_state};
  auto answer = ask.get_future();
  std::thread{std::move(ask)}.detach();
  const bool in_time = answer.wait_for(systemd_patience) == std::future_status::ready;
  if (const auto unit = in_time ? answer.get() : std::nullopt) return unit->restarting;
  log::warning(
      "systemd did not say whether this is a restart, so pulld stops and its open calls fail",
      {{"cause", in_time ? "the request failed" : "no answer in time"}});
  // The supervisor ends with _Exit, which would lose the line.
  log::flush();
  return false;
}

class Supervisor {
 public:
  Supervisor(pid_t child, Descriptor notifications, Descriptor signals)
      : child_{child}, notifications_{std::move(notifications)}, signals_{std::move(signals)} {}

  [[noreturn]] void run() {
    while (true) {
      std::array<pollfd, 2> ready{{{signals_.get(), POLLIN, 0}, {notifications_.get(), POLLIN, 0}}};
      if (::poll(ready.data(), ready.size(), milliseconds_left()) == 0) {
        ::kill(child_, SIGKILL);
        std::_Exit(EXIT_SUCCESS);
      }
      if (ready[1].revents != 0) {
        pass_notification();
      } else if (ready[0].revents != 0) {
        take_signal();
      }
    }
  }

 private:
  [[nodiscard]] int milliseconds_left() const {
    if (!deadline_) return -1;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline_ - Clock::now());
    return std::max(0, static_cast<int>(left.count()));
  }

  void pass_notification() {
    std::array<char, 4096> text{};
    if (::recv(notifications_.get(), text.data(), text.size() - 1, 0) <= 0) {
      notifications_.reset();
    } else if (text.data() != service_manager::leave_supervisor_message) {
      ::sd_notify(0, text.data());
    } else if (!stopping_) {
      std::_Exit(EXIT_SUCCESS);
    }
  }

  void take_signal() {
    signalfd_siginfo signal{};
    if (::read(signals_.get(), &signal, sizeof signal) <= 0) return;
    int number = static_cast<int>(signal.ssi_signo);
    if (number == SIGCHLD) return end_if_child_has();
    if (number == SIGTERM || number == SIGINT) {
      if (!deadline_) deadline_ = Clock::now() + stop_deadline;
      if (number == SIGTERM && !stopping_ && is_restart()) number = SIGUSR2;
      stopping_ |= number != SIGUSR2;
    }
    ::kill(child_, number);
  }

  // It ends as the child did, so that systemd reports the cause.
  void end_if_child_has() const {
    int status = 0;
    if (::waitpid(child_, &status, WNOHANG) != child_) return;
    if (WIFEXITED(status)) std::_Exit(WEXITSTATUS(status));
    static_cast<void>(std::raise(WTERMSIG(status)));
    std::_Exit(EXIT_FAILURE);
  }

  pid_t child_;
  Descriptor notifications_;
  Descriptor signals_;
  std::optional<Instant> deadline_;
  bool stopping_ = false;
};

}  // namespace

void fork_under_supervisor() {
  if (!service_manager::wants_supervisor()) return;
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  Descriptor supervisors_end{ends[0]};
  Descriptor childs_end{ends[1]};
  const sigset_t handled = handled_signals();
  Descriptor signals{checked(::signalfd(-1, &handled, SFD_CLOEXEC), "signalfd")};

  const pid_t supervisor = ::getpid();
  if (const pid_t child = checked(::fork(), "fork"); child > 0) {
    childs_end.reset();
    Supervisor{child, std::move(supervisors_end), std::move(signals)}.run();
  }
  // The unit's KillMode=process leaves this to us.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != supervisor) std::_Exit(EXIT_FAILURE);
  service_manager::inherit_from(supervisor);
  service_manager::report_through(std::move(childs_end));
}

}  // namespace pulld::daemon
