#pragma once

#include <string>

#include "api.hpp"

namespace pulld::runtime {

// On a full disk a snapshotter cannot record a removal, and containerd does not try again until
// another snapshot goes. This gives it one: an empty snapshot under a new lease of this id.
// Unless `done` gets an ok, that lease may be left.
void clean_up_snapshots(Containerd& containerd, const std::string& lease,
                        const std::string& image_filesystem, Containerd::Done done);

}  // namespace pulld::runtime
