#include "service_manager.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "pulld/base/text.hpp"

namespace pulld::daemon::service_manager {
namespace {

// systemd drops a message of over 4 KiB whole.
constexpr std::size_t status_bytes = 500;

struct Route {
  Descriptor supervisor;
  std::optional<pid_t> supervisor_pid;
  bool signed_off = false;
};

Route& route() {
  static Route route;
  return route;
}

void notify(const std::string& message) {
  if (route().signed_off) return;
  if (route().supervisor) {
    ::send(route().supervisor.get(), message.data(), message.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  } else {
    ::sd_notify(0, message.c_str());
  }
}

bool is_set_to(const char* name, const std::string& value) {
  const char* found = std::getenv(name);
  return found != nullptr && found == value;
}

// A line break in the text would start another command.
std::string status_line(std::string_view status) {
  return "STATUS=" + printable(status.substr(0, status_bytes));
}

}  // namespace

Descriptor take_socket() {
  const int count = ::sd_listen_fds(0);
  if (count < 0) throw std::system_error{-count, std::generic_category(), "socket activation"};
  if (count > 1) {
    throw std::runtime_error{fmt::format("systemd passed {} sockets, and pulld serves one", count)};
  }
  return Descriptor{count == 1 ? SD_LISTEN_FDS_START : -1};
}

std::optional<std::string> state_directory() {
  const char* folders = std::getenv("STATE_DIRECTORY");
  if (folders == nullptr || *folders == '\0') return std::nullopt;
  // A shell inside some other service inherits that service's variables.
  const char* started = std::getenv("SYSTEMD_EXEC_PID");
  if (started != nullptr && started != std::to_string(::getpid())) return std::nullopt;
  const std::string_view list = folders;
  return std::string{list.substr(0, list.find(':'))};
}

std::optional<Duration> watchdog_interval() {
  std::uint64_t microseconds = 0;
  if (::sd_watchdog_enabled(0, &microseconds) <= 0) return std::nullopt;
  return from_seconds(static_cast<double>(microseconds) / 1e6) / 3;
}

void feed_watchdog() {
  notify("WATCHDOG=1");
}

void report_ready(std::string_view status) {
  notify("READY=1\n" + status_line(status));
}

void report_stopping() {
  notify("STOPPING=1\n" + status_line("Stopping"));
}

void report_failure(std::string_view status) {
  notify(status_line(status));
}

void sign_off(std::optional<pid_t> successor) {
  if (successor) notify(fmt::format("MAINPID={}", *successor));
  route().signed_off = true;
}

void inherit_from(pid_t parent) {
  for (const char* name : {"LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"}) {
    if (is_set_to(name, std::to_string(parent))) {
      ::setenv(name, std::to_string(::getpid()).c_str(), 1);
    }
  }
}

bool wants_supervisor() {
  return is_set_to("PULLD_SUPERVISOR", "1");
}

void report_through(Descriptor supervisor) {
  route() = {.supervisor = std::move(supervisor), .supervisor_pid = ::getppid()};
}

std::optional<pid_t> supervisor() {
  return route().supervisor_pid;
}

void leave_supervisor() {
  ::prctl(PR_SET_PDEATHSIG, 0);
  notify(std::string{leave_supervisor_message});
  sign_off(std::nullopt);
}

}  // namespace pulld::daemon::service_manager
