#pragma once

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <vector>

#include "proto/admin.pb.h"

namespace pulld::telemetry {

// The figures of `pullctl report` as series, for one mode.
class ReportMetrics {
 public:
  ReportMetrics(prometheus::Registry& registry, const char* mode,
                const prometheus::Histogram::BucketBoundaries& buckets);

  // Takes the figures of one call or one pull.
  void count(const admin::v1::Figures& figures);

 private:
  std::vector<prometheus::Counter*> counters_;
  prometheus::Histogram& waits_;
};

}  // namespace pulld::telemetry
