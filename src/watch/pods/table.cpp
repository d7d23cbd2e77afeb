#include "table.hpp"

#include <algorithm>
#include <utility>

namespace pulld::watch {
namespace {

using Kind = PodDigest::Kind;

bool is_live(const PodDigest& pod) {
  return pod.kind == Kind::live || pod.kind == Kind::unreadable;
}

PodName name_in_events(const PodDigest& pod) {
  PodName name = pod.id;
  if (pod.kind == Kind::mirror) name.uid = pod.static_uid;
  return name;
}

}  // namespace

bool PodTable::put(PodDigest pod) {
  const std::string uid = pod.id.uid;
  unlisted_.erase(uid);
  // A pod that has ended never runs again.
  if (ended_.contains(uid)) return true;
  const auto known = present_.find(uid);
  if (pod.kind == Kind::ended) {
    forget(uid);
    if (present_.size() + ended_.size() < limits::watched_pods) ended_.insert(uid);
    observers_.changed(uid);
    return true;
  }
  if (known == present_.end() && present_.size() >= limits::watched_live_pods) return false;
  if (known != present_.end() && pod.kind == Kind::unreadable) return true;

  const PodDigest* before = live(uid);
  const bool is_news = is_live(pod) && (before == nullptr || before->needs != pod.needs);
  present_[uid] = std::move(pod);
  if (is_news) observers_.changed(uid);
  return true;
}

void PodTable::remove(const PodDigest& pod) {
  const std::string& uid = pod.id.uid;
  const auto known = present_.find(uid);
  const bool is_mirror = (known == present_.end() ? pod : known->second).kind == Kind::mirror;
  forget(uid);
  if (ended_.erase(uid) == 0 && !is_mirror) observers_.changed(uid);
}

void PodTable::begin_list() {
  unlisted_ = ended_;
  for (const auto& [uid, pod] : present_) unlisted_.insert(uid);
}

void PodTable::end_list() {
  for (const std::string& uid : std::exchange(unlisted_, {})) remove({.id = {.uid = uid}});
}

const PodDigest* PodTable::live(const std::string& uid) const {
  const auto known = present_.find(uid);
  return known != present_.end() && is_live(known->second) ? &known->second : nullptr;
}

bool PodTable::knows(const PodName& pod) const {
  return !pod.uid.empty() && std::ranges::any_of(present_, [&pod](const auto& entry) {
    return entry.second.id.name == pod.name && name_in_events(entry.second) == pod;
  });
}

std::vector<std::string> PodTable::uids_to_tell() const {
  std::vector<std::string> uids;
  for (const auto& [uid, pod] : present_) {
    if (is_live(pod)) uids.push_back(uid);
  }
  uids.insert(uids.end(), ended_.begin(), ended_.end());
  return uids;
}

void PodTable::forget(const std::string& uid) {
  if (const auto known = present_.extract(uid)) observers_.left(name_in_events(known.mapped()));
}

}  // namespace pulld::watch
