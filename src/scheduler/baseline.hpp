#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "estimates.hpp"
#include "pull.hpp"

namespace pulld::scheduler {

// When the runtime alone would complete each of one tenant's pulls. Its clock, in seconds, runs
// only at the tenant's share of the node.
class Baseline {
 public:
  void advance(double seconds) { now_ += seconds; }

  // Call after any change to the pull. One that is stuck, or has left, takes no further share.
  void update(const Estimates& estimates, const Pull& pull);
  void leave(const Tuning& tuning, const Pull& pull);

  // Until the pull would be complete; negative if that is past. `unsized` stands in for the time
  // that the download of a pull without a manifest takes.
  [[nodiscard]] double time_left(const Estimates& estimates, const Pull& pull,
                                 double unsized) const;

 private:
  struct Record {
    double arrival = 0;
    double link_rate = 0;
    std::string registry;
    std::vector<std::pair<std::string, Bytes>> layers;
  };
  struct Rates {
    double path = 0;
    double stream = 0;
    double setup = 0;
  };

  void recompute(const Estimates& estimates) const;

  double now_ = 0;
  std::map<PullId, double> arrivals_;
  std::map<PullId, Record> sized_;  // With those that are complete, as they would still share.
  std::deque<PullId> complete_;
  std::map<std::string, Rates> rates_;  // By registry.

  mutable std::map<PullId, double> finishes_;
  mutable double computed_for_rate_ = 0;
  mutable std::optional<Instant> computed_at_;
};

}  // namespace pulld::scheduler
