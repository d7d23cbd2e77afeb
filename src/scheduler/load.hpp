#pragma once

#include <limits>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "estimates.hpp"
#include "table.hpp"

namespace pulld::scheduler {

// Adds up what running pulls ask of the link and of the cores, the best ranked first, to tell
// whether one more would slow them.
class Load {
 public:
  Load(const Estimates& estimates, const Table& table) : estimates_{estimates}, table_{table} {}

  void add(const Pull& pull);
  [[nodiscard]] bool link_has_room(const Pull& pull) const;
  // How long before there are cores for it the pull would be ready to unpack, if it ran now.
  [[nodiscard]] Duration wait_for_cores(const Pull& pull) const;
  // Until when a pull that has never run waits for small images to unpack, if it does.
  [[nodiscard]] std::optional<Instant> stagger(const Pull& pull) const;

 private:
  [[nodiscard]] int lasting_streams(const Pull& pull);
  [[nodiscard]] Capacity::Offer offer(const Registry* registry) const;
  [[nodiscard]] bool registry_has_room(const Pull& pull) const;
  [[nodiscard]] bool has_room_in_mix(const Pull& pull) const;

  const Estimates& estimates_;
  const Table& table_;
  std::map<const Registry*, int> streams_;
  int all_streams_ = 0;
  std::unordered_set<std::string_view> counted_layers_;
  Bytes least_left_ = std::numeric_limits<Bytes>::max();  // Of a pull that has just begun.
  bool has_newcomer_ = false;  // It is about to ask for a manifest and layers.
  std::vector<const Pull*> unpackers_;
};

}  // namespace pulld::scheduler
