#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <string>

#include "logins/finder.hpp"
#include "pods/reflector.hpp"
#include "pods/table.hpp"

namespace pulld::watch {

// What pulld has yet to be told. It holds a pod by its UID, and reads the table only when the pod's
// turn comes, so a slow or absent pulld makes nothing grow.
class Outbox {
 public:
  explicit Outbox(const PodTable& pods) : pods_{pods} {}

  void pod_changed(const std::string& uid);
  void state_changed(const WatchState& state);
  void answer(std::uint64_t query, const FoundLogins& found);
  std::size_t waiting_answers() const { return answers_.size(); }

  // For a new stream: every pod and the state are told again, and old answers are dropped.
  void start_over();

  // A serialised FromWatch.
  std::optional<std::string> take();

 private:
  const PodTable& pods_;
  std::deque<std::string> answers_;
  std::deque<std::string> uids_;
  std::set<std::string> queued_uids_;
  WatchState state_;
  bool state_is_news_ = true;
};

}  // namespace pulld::watch
