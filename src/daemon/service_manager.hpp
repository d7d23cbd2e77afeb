#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "pulld/base/files.hpp"
#include "pulld/base/units.hpp"

// What pulld and systemd tell each other. If pulld was started by hand, the getters return nothing
// and the reports go nowhere.
namespace pulld::daemon::service_manager {

// Empty without socket activation. Throws if there is more than one.
Descriptor take_socket();

// The unit's StateDirectory=.
std::optional<std::string> state_directory();

// How often to call feed_watchdog; empty if there is no watchdog.
std::optional<Duration> watchdog_interval();
void feed_watchdog();

// Says that pulld serves, and sets the line that `systemctl status` shows.
void report_ready(std::string_view status);
void report_stopping();
void report_failure(std::string_view status);
// From now on systemd hears nothing more from this process. It is to follow `successor`, if given.
void sign_off(std::optional<pid_t> successor);

// Takes the variables that systemd set for the parent process as meant for this one.
void inherit_from(pid_t parent);

// See supervisor.hpp.
bool wants_supervisor();
void report_through(Descriptor supervisor);
// Empty without one.
std::optional<pid_t> supervisor();
// The supervisor ends, so that systemd starts the next pulld, and this process lives on.
void leave_supervisor();
inline constexpr std::string_view leave_supervisor_message = "X_PULLD_LEAVE=1";

}  // namespace pulld::daemon::service_manager
