#pragma once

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

}  // namespace pulld::daemon::service_manager
