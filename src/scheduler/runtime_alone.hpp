#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

// A model of the runtime without pulld. Times are seconds, and rates are bytes a second.
namespace pulld::scheduler::alone {

struct Source {
  double rate;
  double stream_rate;
};

struct Call {
  double arrives_at = 0;
  double setup = 0;  // Until it asks for its layers.
  std::size_t source = 0;
  std::vector<std::size_t> layers;  // Those that it lacks, from the lowest up.
};

struct Workload {
  double link_rate = 0;
  int streams_per_pull = 1;
  std::optional<int> permits;  // For all pulls together, in place of the above.
  std::vector<Source> sources;
  std::vector<double> layer_sizes;
  std::vector<Call> calls;  // In the order of arrival.
};

// When each call would have its last byte. Streams share each source and the link equally, and
// permits go to layers in the order in which they were asked for.
std::vector<double> finish_times(const Workload& workload);

}  // namespace pulld::scheduler::alone
