#pragma once

#include <string>

#include "api.hpp"
#include "retention.hpp"

namespace pulld::runtime {

// Takes out of a lease all but the layers that its pull downloaded, whole or in part, and measures
// those. The rest could keep another image on the disk: a manifest refers to layers that were there
// already, and a snapshot to its parents. The next pull fetches the one and unpacks the other anew.
void trim_lease(Containerd& containerd, const std::string& lease, WallTime created_at,
                Containerd::Got<DiskUse> done);

}  // namespace pulld::runtime
