#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "download.hpp"
#include "pulld/scheduler/ids.hpp"

namespace pulld::scheduler {

// The layers that pulls still need, so that a shared one is counted once.
class LayerBook {
 public:
  struct Change {
    Bytes gained = 0;           // Not credited to any pull before.
    std::set<PullId> affected;  // Others whose share() has changed by a whole layer's worth.
  };

  Change update(PullId pull, const std::vector<Layer>& layers);
  // If the pull `succeeded`, all its layers are now on the node.
  Change remove(PullId pull, bool succeeded);

  // The pulls that need one of its unfinished layers, itself among them.
  [[nodiscard]] std::set<PullId> sharers(PullId pull) const;
  // The pull's missing bytes, with each layer divided among those that need it.
  [[nodiscard]] double share(PullId pull) const;

 private:
  struct Entry {
    Bytes size = 0;
    Bytes offset = 0;
    std::set<PullId> pulls;
  };
  static void raise(Entry& entry, Bytes offset, Change& change);

  std::unordered_map<std::string, Entry> entries_;
  std::unordered_map<PullId, std::set<std::string>> digests_;
};

}  // namespace pulld::scheduler
