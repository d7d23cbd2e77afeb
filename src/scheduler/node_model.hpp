#pragma once

#include "capacity.hpp"
#include "meter.hpp"
#include "permits.hpp"
#include "staging.hpp"

namespace pulld::scheduler {

// What the node's downloads have shown about its link, its cores and its runtime. Written by the
// observer.
struct NodeModel {
  Meter meter;
  Capacity link{Capacity::OnDrop::remember};
  int streams = 0;         // At the last inspection.
  int moving_streams = 0;  // Those of pulls that use the link.
  Permits permits;
  StagedTraffic staged;
  DiskSpace disk;

  int cores = 1;
  // Their ratio is the rate of unpacking, in compressed bytes.
  bool unpack_measured = false;
  double unpacked_bytes = 0;
  double unpack_seconds = 0;
  double typical_size = 0;
  bool io_pressure = false;
};

}  // namespace pulld::scheduler
