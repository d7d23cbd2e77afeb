#pragma once

#include <limits>
#include <map>
#include <string_view>
#include <unordered_set>

#include "state.hpp"

namespace pulld::scheduler {

// Adds up what running pulls ask of the link, best ranked first, to tell who still fits.
class LinkLoad {
 public:
  explicit LinkLoad(const State& state) : state_{state} {}

  void add(const Pull& pull);
  [[nodiscard]] bool has_room(const Pull& pull) const;
  [[nodiscard]] LinkVerdict verdict(const Pull& pull) const;

 private:
  [[nodiscard]] int lasting_streams(const Pull& pull);
  [[nodiscard]] bool registry_has_room(const Registry& registry) const;
  [[nodiscard]] bool node_has_room(const Pull& pull) const;

  const State& state_;
  std::map<const Registry*, int> streams_;
  int all_streams_ = 0;
  Bytes least_left_ = std::numeric_limits<Bytes>::max();  // Of a pull that is alive.
  std::unordered_set<std::string_view> counted_layers_;
  Priority most_urgent_ = Priority::background;
  bool has_newcomer_ = false;  // Started a moment ago, and about to ask for a manifest and layers.
};

}  // namespace pulld::scheduler
