#pragma once

#include <string>

#include "flavour.hpp"
#include "report.hpp"
#include "services.hpp"

// Doctor's checks of pulld-watch. Pods start without it, so all that they find are warnings.
namespace pulld::setup {

// Returns whether its files have pulld-watch running.
bool check_watch_files(const Tree& node, const Layout& layout, const std::string& socket,
                       DoctorReport& report);

void check_running_watch(const Services& services, const Environment& environment,
                         const std::string& socket, DoctorReport& report);

}  // namespace pulld::setup
