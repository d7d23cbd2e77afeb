#pragma once

#include <string>
#include <vector>

#include "bench/overhead.hpp"
#include "bench/pod_race.hpp"
#include "bench/race.hpp"

// Markdown that also reads well in a terminal.
namespace pulld::bench {

// The mean waits, the other figures, and where a kubelet setting beat pulld. All races must have
// the same settings.
std::string race_tables(const std::vector<Race>& races);

// Only the mean waits, and the bytes that they took.
std::string wait_table(const std::vector<Race>& races);

// Each figure for each setting, and pulld-watch's as a ratio to the others'.
std::string pod_table(const std::vector<PodRace>& races);

std::string workload_table(const std::vector<Workload>& workloads);
std::string workload_table(const std::vector<PodWorkload>& workloads);

std::string overhead_table(const std::vector<Figure>& figures);

}  // namespace pulld::bench
