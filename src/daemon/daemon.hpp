#pragma once

#include "pulld/config/load.hpp"

namespace pulld::daemon {

// Serves until SIGTERM or SIGINT, and returns the exit code. Call it before any thread exists.
int serve(const config::Sources& sources);

}  // namespace pulld::daemon
