#pragma once

#include <string>

#include "containerd.hpp"
#include "retention.hpp"

namespace pulld::runtime {

// The key of an unfinished blob in Weights.
inline std::string ingest_name(const std::string& digest) {
  return "ingest " + digest;
}

// Measures all that a lease holds, one call at a time. What an image also holds is counted too,
// which errs on the side of the disk.
void weigh(Containerd& containerd, const std::string& lease, Containerd::Got<Weights> done);

}  // namespace pulld::runtime
