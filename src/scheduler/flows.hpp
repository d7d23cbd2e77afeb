#pragma once

#include <compare>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "baseline.hpp"
#include "pull.hpp"
#include "virtual_clock.hpp"

namespace pulld::scheduler {

// Waiting pulls that the same things hold back. The registry is null unless it has its own limits.
struct Lane {
  const Registry* registry = nullptr;
  Kind kind = Kind::untried;
  bool prefetch = false;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison.
  auto operator<=>(const Lane&) const = default;
};

// One tenant's pulls. Amounts are in bytes of link time.
struct Flow {
  struct Line {
    std::map<std::pair<double, PullId>, std::pair<Pull*, double>> pulls;  // With their costs.
    double key = 0;  // The virtual time at which its first pull would be done.
  };

  Tenant tenant;
  double weight = 1;
  double used = 0;     // Divided by the weight, as a virtual time of the node.
  double backlog = 0;  // What its pulls are known to lack.
  int tickets = 0;
  Instant joined_at{};  // Since when it has had pulls.
  Baseline baseline;
  std::map<Lane, Line> lines;
};

// Weighted fair queueing between tenants. Every operation takes logarithmic time in the number of
// flows and of pulls.
class Flows {
 public:
  Flow& join(const Tenant& tenant, double weight);
  void leave(Flow& flow);
  // The flow may get ahead of the others' turns by `margin`.
  void charge(Flow& flow, double amount, double margin);

  void enqueue(Lane lane, const Ticket& ticket, Pull& pull, double cost);
  void dequeue(Lane lane, const Ticket& ticket, const Pull& pull);

  // From each lane, the first pulls of the first flows.
  [[nodiscard]] std::vector<Pull*> shortlist(const Tuning& tuning) const;

 private:
  template <class Change>
  void change(Flow& flow, Change change);
  [[nodiscard]] double latest_turn_of_others() const;

  VirtualClock clock_;
  std::map<Tenant, Flow> flows_;
  std::map<std::pair<double, Tenant>, Flow*> idle_;  // Kept while they are ahead of their share.
  std::map<Lane, std::map<std::tuple<double, PullId, Tenant>, const Flow*>> lanes_;
};

}  // namespace pulld::scheduler
