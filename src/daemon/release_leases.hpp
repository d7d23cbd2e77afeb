#pragma once

#include "pulld/config/load.hpp"

namespace pulld::daemon {

// `pulld --release-leases`. Returns the exit code.
int release_leases(const config::Sources& sources);

}  // namespace pulld::daemon
