#pragma once

#include <vector>

#include "bench/overhead.hpp"
#include "support/cluster/cluster.hpp"

namespace pulld::bench {

// What pulld-watch costs a full node and the API server.
std::vector<Figure> measure_watch_overhead(const test::Cluster& cluster, const Effort& effort);

}  // namespace pulld::bench
