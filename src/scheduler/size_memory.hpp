#pragma once

#include <list>
#include <optional>
#include <string>
#include <unordered_map>

#include "pulld/base/units.hpp"

namespace pulld::scheduler {

// The sizes of the images pulled most recently, so that they need no second probe.
class SizeMemory {
 public:
  void remember(const std::string& image, Bytes size);
  [[nodiscard]] std::optional<Bytes> recall(const std::string& image) const;
  [[nodiscard]] double typical() const { return typical_; }

 private:
  // Names are kept as hashes: a collision only misranks one pull until its manifest is seen.
  struct Entry {
    std::size_t name;
    Bytes size;
  };
  std::list<Entry> newest_first_;
  std::unordered_map<std::size_t, std::list<Entry>::iterator> by_name_;
  double typical_ = 0;
};

}  // namespace pulld::scheduler
