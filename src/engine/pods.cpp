#include "pods.hpp"

#include "pulld/base/limits.hpp"
#include "pulld/engine/refusals.hpp"

namespace pulld::engine {
namespace {

// Under the kubelet's first back-off, so that its next round is served again.
constexpr Duration cancelled_for = std::chrono::seconds{8};

}  // namespace

bool Pods::note(const std::string& uid, std::int32_t priority) {
  if (uid.empty()) return false;
  // A restore of the cluster's state brings pods back.
  if (gone_.erase(uid) > 0) std::erase(gone_in_order_, uid);
  if (known_.size() == limits::known_pods && !known_.contains(uid)) return false;
  known_[uid] = {.priority = priority};
  return true;
}

void Pods::note_gone(const std::string& uid) {
  forget(uid);
  if (uid.empty() || !gone_.insert(uid).second) return;
  gone_in_order_.push_back(uid);
  if (gone_.size() <= limits::remembered_gone_pods) return;
  gone_.erase(gone_in_order_.front());
  gone_in_order_.pop_front();
}

void Pods::note_cancelled(const std::string& uid, Instant now) {
  std::erase_if(cancelled_until_, [now](const auto& entry) { return entry.second <= now; });
  if (!uid.empty()) cancelled_until_[uid] = now + cancelled_for;
}

void Pods::doubt_all() {
  for (auto& [uid, pod] : known_) pod.confirmed = false;
}

std::vector<std::string> Pods::unconfirmed() const {
  std::vector<std::string> uids;
  for (const auto& [uid, pod] : known_) {
    if (!pod.confirmed) uids.push_back(uid);
  }
  return uids;
}

std::optional<std::int32_t> Pods::priority(const std::string& uid) const {
  const auto pod = known_.find(uid);
  return pod == known_.end() ? std::nullopt : std::optional{pod->second.priority};
}

std::optional<rpc::Reply> Pods::refusal(const std::string& uid, Instant now) const {
  if (gone_.contains(uid)) return refusals::pod_gone();
  const auto cancelled = cancelled_until_.find(uid);
  if (cancelled == cancelled_until_.end() || cancelled->second <= now) return std::nullopt;
  return refusals::cancelled();
}

}  // namespace pulld::engine
