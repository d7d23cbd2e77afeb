#pragma once

#include <deque>
#include <string>
#include <unordered_map>

#include "download.hpp"

namespace pulld::scheduler {

// Counts the bytes that reach the node, so that a layer which several pulls see is counted once.
class ByteCounter {
 public:
  // Returns the bytes of this layer that no call has returned before. `pull_began` tells a layer
  // that is being fetched again, after its image was removed, from one that was just counted.
  Bytes count(const Layer& layer, Instant pull_began, Instant now);
  [[nodiscard]] bool is_complete(const Layer& layer, Instant pull_began) const;

 private:
  struct Counted {
    Bytes offset = 0;
    Instant at{};
  };

  std::unordered_map<std::string, Counted> layers_;
  std::deque<std::string> oldest_first_;
};

}  // namespace pulld::scheduler
