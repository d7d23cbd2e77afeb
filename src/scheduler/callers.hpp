#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/scheduler/ids.hpp"
#include "pulld/scheduler/inputs.hpp"

namespace pulld::scheduler {

// The unit of fair sharing: one namespace's callers of one priority.
struct Tenant {
  Priority priority = Priority::normal;
  std::string pod_namespace;
  bool prefetch = false;
  bool outranked = false;  // Another pod of its priority has a higher spec.priority.

  // The lowest is the most urgent.
  [[nodiscard]] auto urgency() const { return std::tuple{prefetch, priority, outranked}; }
  std::strong_ordering operator<=>(const Tenant& other) const {
    const auto order = urgency() <=> other.urgency();
    return std::is_neq(order) ? order : pod_namespace <=> other.pod_namespace;
  }
  bool operator==(const Tenant&) const = default;
};

struct Caller;
struct Pull;

// One pod's callers, by Caller::sequence.
struct Pod {
  std::map<std::uint64_t, const Caller*> waiting;
  std::map<std::uint64_t, const Caller*> prefetches;
};

struct Caller {
  CallerId id{};
  std::uint64_t sequence = 0;  // Counts up in the order of arrival.
  Instant arrived_at{};
  Tenant tenant;
  std::string pod_name;
  bool by_digest = false;
  bool keeps_trying = false;
  bool for_pod = true;
  int failed_pulls = 0;  // Of a caller that keeps trying.
  std::size_t bytes = 0;
  bool has_login = false;
  std::string pod_uid;
  std::optional<std::int32_t> pod_priority;
  const Pod* pod = nullptr;  // Null without a pod_uid.
  Pull* pull = nullptr;
};

// Every waiting caller, and each tenant's share of the room for them.
class Callers {
 public:
  // Sets the caller's pod, and whether its tenant is outranked.
  Caller& add(Caller caller);
  Caller remove(Caller& caller);

  [[nodiscard]] Caller* find(CallerId id);
  [[nodiscard]] Caller* oldest();
  [[nodiscard]] std::size_t size() const { return by_sequence_.size(); }
  [[nodiscard]] std::uint64_t last_sequence() const { return last_sequence_; }

  [[nodiscard]] bool has_room_for(const Request& request) const;
  // The newest caller of the tenant that holds most of the room, if that tenant would still hold
  // more than the request's own.
  [[nodiscard]] Caller* should_give_way_to(const Request& request);

  // The callers for which Tenant::outranked has changed since the last call.
  [[nodiscard]] std::vector<CallerId> take_reranked();

 private:
  struct Usage {
    std::set<std::uint64_t> sequences;
    std::size_t bytes = 0;
  };
  // The callers that spec.priority ranks against each other.
  struct Peers {
    std::set<std::pair<std::int32_t, CallerId>> callers;
    std::optional<std::int32_t> highest;  // As their tenants have it.
  };
  [[nodiscard]] Peers& peers_of(const Tenant& tenant) {
    return peers_[{tenant.prefetch, tenant.priority}];
  }
  template <class Change>
  void change_usage(const Caller& caller, Change change);

  std::uint64_t last_sequence_ = 0;
  std::map<std::uint64_t, Caller> by_sequence_;
  std::unordered_map<CallerId, Caller*> by_id_;
  std::unordered_map<std::string, Pod> pods_;
  std::map<std::pair<bool, Priority>, Peers> peers_;
  std::size_t prefetches_ = 0;  // They take none of the room, as the engine bounds them.
  std::size_t bytes_ = 0;
  std::map<Tenant, Usage> usage_;
  std::set<std::pair<double, std::uint64_t>> shares_;  // Each tenant's, with its newest caller.
};

}  // namespace pulld::scheduler
