#include "matcher.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace pulld::runtime {

using scheduler::PullId;

void FolderMatcher::sent(PullId pull, Instant now, int registries) {
  attempts_[pull] = {.since = now, .registries_left = registries};
}

void FolderMatcher::appeared(const std::string& folder, Instant now) {
  std::vector<PullId> expecting;
  for (const auto& [pull, attempt] : attempts_) {
    if (expects_folder(pull, now)) expecting.push_back(pull);
  }
  if (expecting.empty()) return doubt_recent_matches(now);
  // An earlier one may never get a folder, as when CRI-O has merged it with another call.
  const PullId owner = std::ranges::max(expecting, {}, [this](PullId pull) {
    return std::pair{!attempts_.at(pull).has_had_folder, attempts_.at(pull).since};
  });
  for (const PullId other : expecting) {
    if (other != owner) attempts_.at(other).rivals.push_back(owner);
  }
  Attempt& attempt = attempts_.at(owner);
  for (const PullId id : std::exchange(attempt.rivals, {})) {
    const auto rival = attempts_.find(id);
    if (rival == attempts_.end()) continue;
    // The two folders may have come the other way round.
    if (!attempt.has_had_folder || now - rival->second.since <= hold) {
      attempt.in_doubt = rival->second.in_doubt = true;
    }
  }
  attempt.folder = folder;
  attempt.since = now;
  attempt.has_had_folder = true;
  --attempt.registries_left;
}

// This folder may be an attempt's own, if a stranger's came just before it. Then each attempt that
// was sent in the same run has the folder of the one before.
void FolderMatcher::doubt_recent_matches(Instant now) {
  std::vector<Attempt*> matched;
  for (auto& [pull, attempt] : attempts_) {
    if (!attempt.folder.empty()) matched.push_back(&attempt);
  }
  std::ranges::sort(matched, std::greater{}, &Attempt::since);
  for (Attempt* attempt : matched) {
    if (now - attempt->since > hold) return;
    attempt->in_doubt = true;
    now = attempt->since;
  }
}

void FolderMatcher::vanished(const std::string& folder, Instant now) {
  for (auto& [pull, attempt] : attempts_) {
    if (attempt.folder != folder) continue;
    attempt.folder.clear();
    attempt.since = now;
  }
}

void FolderMatcher::lost_track() {
  for (auto& [pull, attempt] : attempts_) attempt.in_doubt = true;
}

Instant FolderMatcher::busy_until() const {
  Instant until{};
  for (const auto& [pull, attempt] : attempts_) {
    if (!attempt.has_had_folder) until = std::max(until, attempt.since + hold);
  }
  return until;
}

std::optional<std::string> FolderMatcher::folder_of(PullId pull) const {
  const auto found = attempts_.find(pull);
  if (found == attempts_.end() || found->second.in_doubt || found->second.folder.empty()) {
    return std::nullopt;
  }
  return found->second.folder;
}

bool FolderMatcher::has_had_folder(PullId pull) const {
  const auto found = attempts_.find(pull);
  return found != attempts_.end() && found->second.has_had_folder;
}

bool FolderMatcher::expects_folder(PullId pull, Instant now) const {
  const auto found = attempts_.find(pull);
  return found != attempts_.end() && found->second.folder.empty() &&
         found->second.registries_left > 0 && now - found->second.since < window;
}

}  // namespace pulld::runtime
