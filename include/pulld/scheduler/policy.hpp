#pragma once

#include <map>
#include <optional>
#include <string>

#include "pulld/base/units.hpp"

namespace pulld::scheduler {

struct RateLimit {
  double qps = 0;  // 0 is unlimited.
  int burst = 10;

  bool operator==(const RateLimit&) const = default;
};

struct RegistryLimits {
  RateLimit rate;
  std::optional<int> max_parallel;

  bool operator==(const RegistryLimits&) const = default;
};

// The free space below which the kubelet collects images or evicts pods: the larger of the two.
struct DiskReserve {
  double share = 0.15;
  Bytes bytes = 0;

  bool operator==(const DiskReserve&) const = default;
};

enum class PullOrder { shortest_first, arrival };

// What the operator chose. The defaults are the kubelet's.
struct Policy {
  // Pulls pass through as the kubelet would send them, under `max_parallel` and `rate` alone.
  bool observe_only = false;
  bool adaptive = false;                // Run only as many downloads as fill the link.
  std::optional<int> max_parallel = 1;  // Empty is unlimited; a ceiling when adaptive.
  RateLimit rate{.qps = 5, .burst = 10};
  PullOrder order = PullOrder::shortest_first;
  Duration progress_timeout = std::chrono::minutes{5};  // Zero is none.
  Duration pull_timeout{};                              // Zero is none.
  Duration slow_threshold = std::chrono::minutes{1};
  int max_slow = 3;
  std::map<std::string, RegistryLimits> registries;  // By normalised host, with its port.
  DiskReserve reserve;
  Bytes background_rate = 0;  // Bytes a second for all background pulls together; 0 is unlimited.

  [[nodiscard]] bool has_fixed_limit() const { return !adaptive && max_parallel; }
  bool operator==(const Policy&) const = default;
};

}  // namespace pulld::scheduler
