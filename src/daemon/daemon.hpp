#pragma once

#include "command_line.hpp"

namespace pulld::daemon {

// Serves until SIGTERM, SIGINT or the end of a hand-over, and returns the exit code. Call it before
// any thread exists.
int serve(const Options& options);

}  // namespace pulld::daemon
