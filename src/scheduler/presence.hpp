#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "pulld/scheduler/ids.hpp"

namespace pulld::scheduler {

// The waiting pulls whose images have yet to be looked for on the node. Namespaces take turns.
class PresenceChecks {
 public:
  void add(const std::string& pod_namespace, PullId pull);
  void remove(PullId pull);
  // The next pull to check, unless `at_once` checks are unanswered.
  std::optional<PullId> take(int at_once);
  void answered() { unanswered_ -= unanswered_ > 0 ? 1 : 0; }

 private:
  std::set<std::pair<std::string, PullId>> waiting_;
  std::map<PullId, std::string> namespace_of_;
  std::string last_namespace_;
  int unanswered_ = 0;
};

}  // namespace pulld::scheduler
