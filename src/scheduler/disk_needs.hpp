#pragma once

#include <string_view>
#include <unordered_set>

#include "pull.hpp"
#include "pulld/scheduler/inputs.hpp"
#include "pulld/scheduler/tuning.hpp"

// How much more of the disk a pull will take. A manifest tells only the size of the download.
namespace pulld::scheduler {

// The pull cannot succeed with less. It is 0 until the runtime is seen to fetch layers itself.
[[nodiscard]] Bytes least_need(const Tuning& tuning, const DiskSpace& disk, const Pull& pull);

// Adds up what pulls are likely to take, and counts a layer that they share once.
class LikelyNeeds {
 public:
  LikelyNeeds(const Tuning& tuning, const DiskSpace& disk) : tuning_{tuning}, disk_{disk} {}

  // Returns what the pull has added.
  Bytes add(const Pull& pull);
  [[nodiscard]] Bytes sum() const { return sum_; }

 private:
  const Tuning& tuning_;
  const DiskSpace& disk_;
  std::unordered_set<std::string_view> layers_;
  Bytes sum_ = 0;
};

}  // namespace pulld::scheduler
