#pragma once

#include <string>
#include <vector>

#include "bench/race.hpp"

namespace pulld::bench {

// containerd as shipped and as tuned by hand, each under the kubelet alone, and then pulld with
// what `pullctl setup` would choose for this machine and this version of containerd.
std::vector<Setting> settings_for_large_images(const std::string& containerd_version);
// pulld with containerd as shipped, and with the same choices of setup's.
std::vector<Setting> settings_for_tuned_races(const std::string& containerd_version);

// The races that show whether those choices harm the scheduler.
std::vector<Workload> tuned_races();

}  // namespace pulld::bench
