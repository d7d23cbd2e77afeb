#include "permits.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <vector>

namespace pulld::scheduler {
namespace {

struct Claim {
  Pull* pull;
  Layer* layer;  // Null for an index, manifest or config.
  Instant asked_at;

  [[nodiscard]] bool proven() const { return layer != nullptr && layer->steps > 0; }

  [[nodiscard]] int wanted() const {
    return layer == nullptr ? 1 : pull->download().parts_left(*layer);
  }

  // The first step of a resumed layer may be the last bytes of the attempt before.
  [[nodiscard]] bool moves() const {
    return proven() && (layer->steps > 1 || layer->resumed_from == 0);
  }

  // Whether it must have held a permit while the newcomer held one too.
  [[nodiscard]] bool held_before(const Pull& newcomer, Instant last_round) const {
    if (proven() && (layer->steps > 1 || layer->since <= last_round)) return true;
    // A resumed pull lists its old ingests before it asks for them again.
    return layer != nullptr && pull->attempts.count == 1 && asked_at < newcomer.placed_at;
  }
};

// In the order that containerd most likely grants them. One inspection can show several new
// requests. Of those, a manifest or config that is still not there a moment later was the last.
std::vector<Claim> claims_of(const Context& context, std::span<Pull* const> running) {
  std::vector<Claim> claims;
  for (Pull* pull : running) {
    if (const auto since = pull->download().fetching_metadata_since()) {
      claims.push_back({pull, nullptr, *since});
    }
    for (auto& layer : pull->measured.download.layers()) {
      if (layer.open) claims.push_back({pull, &layer, layer.opened_at});
    }
  }
  std::ranges::stable_sort(claims, {}, [&context](const Claim& claim) {
    const bool is_late =
        claim.layer == nullptr && context.now - claim.asked_at > context.tuning.unseen_after;
    return std::tuple{!claim.proven(), claim.asked_at, is_late};
  });
  return claims;
}

std::uint64_t first_call(const Pull& pull) {
  for (const auto& [sequence, caller] : pull.callers) {
    if (!caller->tenant.prefetch) return sequence;
  }
  return std::numeric_limits<std::uint64_t>::max();
}

}  // namespace

void Permits::reset(const Context& context) {
  const RuntimeTraits& traits = context.runtime.traits;
  may_be_shared_ =
      traits.may_share_permits && traits.shows_progress && context.tuning.rules.infer_permits;
  configured_ = may_be_shared_ && traits.permits > 0 ? std::optional{traits.permits} : std::nullopt;
  const int count = configured_.value_or(context.tuning.shared_permits);
  const bool is_scarce = may_be_shared_ && count <= context.tuning.shared_permits;
  count_ = is_scarce ? std::optional{count} : std::nullopt;
}

void Permits::learn(const Context& context, Instant last_round, std::span<Pull* const> running,
                    const Pull* newcomer) {
  if (!may_be_shared_) return;
  if (configured_) {
    // A limit that has been raised matters only while it is reached.
    int wanted = 0;
    for (const Claim& claim : claims_of(context, running)) wanted += claim.wanted();
    const bool is_scarce = *configured_ <= context.tuning.shared_permits || wanted >= *configured_;
    count_ = is_scarce ? configured_ : std::nullopt;
    return;
  }
  int holders = 0;
  int moving = 0;
  int silent = 0;
  int with_newcomer = 1;
  bool metadata_starves = false;
  for (const Claim& claim : claims_of(context, running)) {
    // A layer that has long been silent may hold a permit too.
    if (claim.proven()) ++holders;
    if (claim.moves()) ++moving;
    if (claim.layer != nullptr && !claim.proven() && claim.pull->stalled()) ++silent;
    if (newcomer != nullptr && claim.held_before(*newcomer, last_round)) ++with_newcomer;
    if (claim.layer == nullptr) {
      const Duration setup = claim.pull->registry->path.setup_time(context.tuning);
      metadata_starves |= context.now - claim.asked_at > context.tuning.unseen_after + 2 * setup;
    }
  }
  if (count_ && std::max(moving, with_newcomer) > *count_) {
    count_.reset();
  } else if (!count_ && metadata_starves && holders + silent >= context.tuning.shared_permits) {
    count_ = std::max(holders, context.tuning.shared_permits);
  }
}

void Permits::assign(const Context& context, std::span<Pull* const> running) const {
  std::vector<const Pull*> holding;
  int granted = 0;
  int in_use = 0;
  const std::vector<Claim> claims = claims_of(context, running);
  for (const Claim& claim : claims) {
    const bool waits = count_ && granted >= *count_ && !claim.proven();
    const int wanted = std::min(claim.wanted(), configured_.value_or(1));
    granted += wanted;
    if (!waits) in_use += wanted;
    if (count_ && !waits) holding.push_back(claim.pull);
    if (claim.layer == nullptr) continue;
    claim.layer->parts_at_once = wanted;
    if (!count_ && claim.layer->awaits_permit) claim.layer->since = claim.asked_at;
    claim.layer->awaits_permit = waits;
    if (!waits) continue;
    claim.layer->since = context.now;
    claim.layer->awaited_permit = true;
  }
  // Each part queues for a permit of its own, so the layers share them by their parts.
  const double share = std::min(1.0, 1.0 * configured_.value_or(1) / std::max(1, in_use));
  for (const Claim& claim : claims) {
    if (claim.layer == nullptr) continue;
    claim.layer->connections =
        std::max(1, static_cast<int>(std::lround(share * claim.layer->parts_at_once)));
  }
  for (Pull* pull : running) {
    pull->measured.awaits_permit =
        count_ && first_request(*pull) && std::ranges::find(holding, pull) == holding.end();
  }
}

std::optional<Instant> first_request(const Pull& pull) {
  auto first = pull.download().fetching_metadata_since();
  for (const auto& layer : pull.download().layers()) {
    if (layer.open) first = std::min(first.value_or(layer.opened_at), layer.opened_at);
  }
  return first;
}

bool arrived_before(const Pull& one, const Pull& other) {
  return std::tuple{first_call(one), one.id} < std::tuple{first_call(other), other.id};
}

}  // namespace pulld::scheduler
