#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "pulld/base/units.hpp"
#include "pulld/scheduler/ids.hpp"
#include "pulld/scheduler/inputs.hpp"

namespace pulld::scheduler {

// The unit of fair sharing: one namespace's callers of one priority.
struct Tenant {
  Priority priority = Priority::normal;
  std::string pod_namespace;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison.
  auto operator<=>(const Tenant&) const = default;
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
  PullId pull{};
};

// Every waiting caller, and each tenant's share of the room for them.
class Callers {
 public:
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

 private:
  struct Usage {
    std::set<std::uint64_t> sequences;
    std::size_t bytes = 0;
  };
  template <class Change>
  void change_usage(const Caller& caller, Change change);

  std::uint64_t last_sequence_ = 0;
  std::map<std::uint64_t, Caller> by_sequence_;
  std::unordered_map<CallerId, Caller*> by_id_;
  std::size_t bytes_ = 0;
  std::map<Tenant, Usage> usage_;
  std::set<std::pair<double, std::uint64_t>> shares_;  // Each tenant's, with its newest caller.
};

}  // namespace pulld::scheduler
