#include "permits.hpp"

#include <algorithm>
#include <tuple>

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

struct Claim {
  Pull* pull;
  Layer* layer;  // Null for an index, manifest or config.
  Instant asked_at;

  [[nodiscard]] bool proven() const { return layer != nullptr && layer->steps > 0; }

  // Whether it must have held a permit while the newcomer held one too.
  [[nodiscard]] bool held_before(const Pull& newcomer, Instant last_round) const {
    if (proven() && (layer->steps > 1 || layer->since <= last_round)) return true;
    // A resumed pull lists its old ingests before it asks for them again.
    return layer != nullptr && pull->attempts == 1 && asked_at < newcomer.placed_at;
  }
};

// In the order that containerd most likely grants them.
std::vector<Claim> claims_of(const std::vector<Pull*>& running) {
  std::vector<Claim> claims;
  for (Pull* pull : running) {
    if (const auto since = pull->download.fetching_metadata_since()) {
      claims.push_back({pull, nullptr, *since});
    }
    for (auto& layer : pull->download.layers()) {
      if (layer.open) claims.push_back({pull, &layer, layer.opened_at});
    }
  }
  std::ranges::stable_sort(claims, {}, [](const Claim& claim) {
    return std::tuple{!claim.proven(), claim.asked_at};
  });
  return claims;
}

}  // namespace

void Permits::reset(bool may_be_shared) {
  may_be_shared_ = may_be_shared;
  count_ = may_be_shared ? std::optional{containerd_default} : std::nullopt;
}

void Permits::learn(Instant now, Instant last_round, const std::vector<Pull*>& running,
                    const Pull* newcomer) {
  if (!may_be_shared_) return;
  int holders = 0;
  int with_newcomer = 1;
  bool metadata_starves = false;
  for (const Claim& claim : claims_of(running)) {
    if (claim.proven()) ++holders;
    if (newcomer != nullptr && claim.held_before(*newcomer, last_round)) ++with_newcomer;
    if (claim.layer == nullptr) {
      metadata_starves |= now - claim.asked_at > 1s + 2 * claim.pull->registry->setup_time();
    }
  }
  if (count_ && std::max(holders, with_newcomer) > *count_) {
    count_.reset();
  } else if (!count_ && metadata_starves && holders >= containerd_default) {
    count_ = holders;
  }
}

void Permits::assign(Instant now, const std::vector<Pull*>& running) const {
  std::vector<const Pull*> holding;
  int granted = 0;
  for (const Claim& claim : claims_of(running)) {
    const bool waits = count_ && granted++ >= *count_ && !claim.proven();
    if (count_ && !waits) holding.push_back(claim.pull);
    if (claim.layer == nullptr) continue;
    if (!count_ && claim.layer->awaits_permit) claim.layer->since = claim.asked_at;
    claim.layer->awaits_permit = waits;
    if (waits) claim.layer->since = now;
  }
  for (Pull* pull : running) {
    if (count_ && first_request(*pull) && std::ranges::find(holding, pull) == holding.end()) {
      set_blocker(now, *pull, Blocker::permit);
    } else if (pull->health.blocker == Blocker::permit) {
      set_blocker(now, *pull, Blocker::none);
    }
  }
}

std::optional<Instant> first_request(const Pull& pull) {
  auto first = pull.download.fetching_metadata_since();
  for (const auto& layer : pull.download.layers()) {
    if (layer.open) first = std::min(first.value_or(layer.opened_at), layer.opened_at);
  }
  return first;
}

void set_blocker(Instant now, Pull& pull, Blocker blocker) {
  if (pull.health.blocker != blocker) pull.health.blocked_since = now;
  pull.health.blocker = blocker;
}

}  // namespace pulld::scheduler
