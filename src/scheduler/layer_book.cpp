#include "layer_book.hpp"

#include <algorithm>

namespace pulld::scheduler {

void LayerBook::raise(Entry& entry, Bytes offset, Change& change) {
  if (offset <= entry.offset) return;
  change.gained += offset - entry.offset;
  entry.offset = offset;
  if (offset >= entry.size) change.affected.insert(entry.pulls.begin(), entry.pulls.end());
}

LayerBook::Change LayerBook::update(PullId pull, const std::vector<Layer>& layers) {
  Change change;
  auto& digests = digests_[pull];
  for (const auto& layer : layers) {
    if (!digests.contains(layer.digest)) {
      if (layer.remaining() == 0) continue;
      digests.insert(layer.digest);
      auto& pulls = entries_.try_emplace(layer.digest, Entry{layer.size, layer.offset, {}})
                        .first->second.pulls;
      change.affected.insert(pulls.begin(), pulls.end());
      pulls.insert(pull);
    }
    Entry& entry = entries_.at(layer.digest);
    const bool emptied = layer.offset < layer.high_water && entry.offset < entry.size;
    if (emptied) entry.offset = std::min(entry.offset, layer.offset);
    raise(entry, layer.offset, change);
  }
  change.affected.erase(pull);
  return change;
}

LayerBook::Change LayerBook::remove(PullId pull, bool succeeded) {
  Change change{.affected = sharers(pull)};
  change.affected.erase(pull);
  for (const auto& digest : digests_[pull]) {
    Entry& entry = entries_.at(digest);
    entry.pulls.erase(pull);
    if (succeeded) raise(entry, entry.size, change);
    if (entry.pulls.empty()) entries_.erase(digest);
  }
  digests_.erase(pull);
  return change;
}

std::set<PullId> LayerBook::sharers(PullId pull) const {
  std::set<PullId> sharers;
  const auto digests = digests_.find(pull);
  if (digests == digests_.end()) return sharers;
  for (const auto& digest : digests->second) {
    const Entry& entry = entries_.at(digest);
    if (entry.offset < entry.size) sharers.insert(entry.pulls.begin(), entry.pulls.end());
  }
  return sharers;
}

double LayerBook::share(PullId pull) const {
  const auto digests = digests_.find(pull);
  if (digests == digests_.end()) return 0;
  double sum = 0;
  for (const auto& digest : digests->second) {
    const Entry& entry = entries_.at(digest);
    sum += static_cast<double>(entry.size - entry.offset) / static_cast<double>(entry.pulls.size());
  }
  return sum;
}

}  // namespace pulld::scheduler
