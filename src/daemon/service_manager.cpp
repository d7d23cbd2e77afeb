#include "service_manager.hpp"

#include <fmt/core.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "pulld/base/text.hpp"

namespace pulld::daemon::service_manager {
namespace {

// systemd drops a message of over 4 KiB whole.
constexpr std::size_t status_bytes = 500;

void notify(const std::string& message) {
  ::sd_notify(0, message.c_str());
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

}  // namespace pulld::daemon::service_manager
