#pragma once

#include "command_line.hpp"

namespace pulld::watch {

// Runs until SIGTERM or SIGINT, and then ends the process.
[[noreturn]] void serve(const Options& options);

}  // namespace pulld::watch
