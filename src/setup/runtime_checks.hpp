#pragma once

#include "journal.hpp"
#include "report.hpp"
#include "runtime.hpp"

// Doctor's checks of the container runtime.
namespace pulld::setup {

void check_runtime_settings(const Tree& node, const Runtime& runtime,
                            const config::Settings& settings, DoctorReport& report);

// Compares the runtime's files with what setup would write today. Throws std::runtime_error if
// setup could no longer plan them.
void check_runtime_files(const Journal& journal, const Layout& layout,
                         const Environment& environment, const Tree& node,
                         const config::Settings& settings, DoctorReport& report);

}  // namespace pulld::setup
