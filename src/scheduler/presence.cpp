#include "presence.hpp"

#include <cstdint>
#include <limits>

namespace pulld::scheduler {

void PresenceChecks::add(const std::string& pod_namespace, PullId pull) {
  waiting_.emplace(pod_namespace, pull);
  namespace_of_.emplace(pull, pod_namespace);
}

void PresenceChecks::remove(PullId pull) {
  if (const auto entry = namespace_of_.extract(pull)) waiting_.erase({entry.mapped(), pull});
}

std::optional<PullId> PresenceChecks::take(int at_once) {
  if (waiting_.empty() || unanswered_ >= at_once) return std::nullopt;
  auto next =
      waiting_.upper_bound({last_namespace_, PullId{std::numeric_limits<std::uint64_t>::max()}});
  if (next == waiting_.end()) next = waiting_.begin();
  const PullId pull = next->second;
  last_namespace_ = next->first;
  remove(pull);
  ++unanswered_;
  return pull;
}

}  // namespace pulld::scheduler
