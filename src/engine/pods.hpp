#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/rpc/reply.hpp"

namespace pulld::engine {

// What is known of the node's pods, by UID.
class Pods {
 public:
  // False if there is no room for the pod.
  bool note(const std::string& uid, std::int32_t priority);
  void forget(const std::string& uid) { known_.erase(uid); }
  void note_gone(const std::string& uid);
  void note_cancelled(const std::string& uid, Instant now);

  // From here on, a pod is unconfirmed until it is noted again.
  void doubt_all();
  [[nodiscard]] std::vector<std::string> unconfirmed() const;

  [[nodiscard]] std::optional<std::int32_t> priority(const std::string& uid) const;
  // The kubelet goes on to a pod's next login and next container after an error. These calls get
  // the same answer.
  [[nodiscard]] std::optional<rpc::Reply> refusal(const std::string& uid, Instant now) const;

 private:
  struct Known {
    std::int32_t priority = 0;
    bool confirmed = true;
  };

  std::unordered_map<std::string, Known> known_;
  std::unordered_set<std::string> gone_;
  std::deque<std::string> gone_in_order_;
  std::map<std::string, Instant> cancelled_until_;
};

}  // namespace pulld::engine
