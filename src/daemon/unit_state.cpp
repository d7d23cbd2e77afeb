#include "unit_state.hpp"

#include <systemd/sd-bus.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

namespace pulld::daemon {
namespace {

constexpr const char* own_unit = "/org/freedesktop/systemd1/unit/self";

void check(int result) {
  if (result < 0) throw std::runtime_error{"systemd did not answer"};
}

// It uses the socket that systemctl uses as root, which needs no D-Bus daemon.
class Systemd {
 public:
  Systemd() {
    sd_bus* bus = nullptr;
    check(::sd_bus_new(&bus));
    bus_.reset(bus);
    check(::sd_bus_set_address(bus, "unix:path=/run/systemd/private"));
    check(::sd_bus_start(bus));
  }

  std::string text(const char* path, const std::string& interface, const char* name) {
    const Message reply = get(path, interface, name, "s");
    const char* value = nullptr;
    check(::sd_bus_message_read(reply.get(), "s", &value));
    return value;
  }

  // Empty if the unit has no job.
  std::string job_type() {
    const Message reply = get(own_unit, "Unit", "Job", "(uo)");
    std::uint32_t id = 0;
    const char* path = nullptr;
    check(::sd_bus_message_read(reply.get(), "(uo)", &id, &path));
    return id == 0 ? "" : text(path, "Job", "JobType");
  }

  pid_t main_pid() {
    std::uint32_t pid = 0;
    check(::sd_bus_message_read(get(own_unit, "Service", "MainPID", "u").get(), "u", &pid));
    return static_cast<pid_t>(pid);
  }

 private:
  using Message = std::unique_ptr<sd_bus_message, decltype(&::sd_bus_message_unref)>;

  Message get(const char* path, const std::string& interface, const char* name, const char* type) {
    sd_bus_message* reply = nullptr;
    check(::sd_bus_get_property(bus_.get(), "org.freedesktop.systemd1", path,
                                ("org.freedesktop.systemd1." + interface).c_str(), name, nullptr,
                                &reply, type));
    return {reply, ::sd_bus_message_unref};
  }

  std::unique_ptr<sd_bus, decltype(&::sd_bus_flush_close_unref)> bus_{nullptr,
                                                                      ::sd_bus_flush_close_unref};
};

}  // namespace

std::optional<UnitState> ask_unit_state() {
  try {
    Systemd systemd;
    const std::string job = systemd.job_type();
    if (job == "restart") return UnitState{.restarting = true};
    const pid_t pid = systemd.main_pid();
    const std::string state = systemd.text(own_unit, "Unit", "ActiveState");
    // A job may come between two answers, and the unit is inactive while that waits.
    const bool rests =
        (state == "inactive" || state == "failed") && job.empty() && systemd.job_type().empty();
    return UnitState{.stopped = job == "stop" || rests, .ready_pid = state == "active" ? pid : 0};
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

}  // namespace pulld::daemon
