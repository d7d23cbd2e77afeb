#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "digest.hpp"

namespace pulld::watch {

// The pods that are bound to this node, by UID.
class PodTable {
 public:
  struct Observers {
    // There is news for pulld: live() gives it, or else the pod is gone.
    std::function<void(const std::string& uid)> changed;
    // The pod can have no more events.
    std::function<void(const PodName&)> left;
  };

  explicit PodTable(Observers observers) : observers_{std::move(observers)} {}

  // Returns false if there is no room for it.
  [[nodiscard]] bool put(PodDigest pod);
  // Also of a pod that was never put.
  void remove(const PodDigest& pod);

  // Pods that are not put between these two calls have vanished.
  void begin_list();
  void end_list();

  const PodDigest* live(const std::string& uid) const;
  // Whether events may be written on it. A static pod is known by its mirror pod.
  bool knows(const PodName& pod) const;
  // The live pods, and then those that have ended.
  std::vector<std::string> uids_to_tell() const;

 private:
  void forget(const std::string& uid);

  Observers observers_;
  std::map<std::string, PodDigest> present_;
  std::set<std::string> ended_;
  std::set<std::string> unlisted_;
};

}  // namespace pulld::watch
