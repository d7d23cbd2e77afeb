#pragma once

#include <cstddef>
#include <unordered_map>

#include "pulld/base/limits.hpp"
#include "pulld/base/units.hpp"

namespace pulld::telemetry {

// The pods whose last call for an image failed. A count of failures cannot tell them, as the
// kubelet tries a pod's credentials one by one, and all but the last may fail at every pull.
class FailingPods {
 public:
  // A key stands for one pod and one image.
  void failed(Instant now, std::size_t key) {
    if (failed_at_.size() == limits::remembered_failures) {
      std::erase_if(failed_at_, [now](const auto& entry) { return !is_recent(entry.second, now); });
    }
    if (failed_at_.size() < limits::remembered_failures || failed_at_.contains(key)) {
      failed_at_[key] = now;
    }
  }

  void served(std::size_t key) { failed_at_.erase(key); }

  [[nodiscard]] int count(Instant now) const {
    int recent = 0;
    for (const auto& [key, at] : failed_at_) recent += is_recent(at, now) ? 1 : 0;
    return recent;
  }

 private:
  // Longer than the kubelet's back-off and a slow failure together, so the pod has gone.
  static bool is_recent(Instant at, Instant now) { return now - at < std::chrono::minutes{15}; }

  std::unordered_map<std::size_t, Instant> failed_at_;
};

}  // namespace pulld::telemetry
