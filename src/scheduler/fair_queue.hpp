#pragma once

#include <map>
#include <span>
#include <vector>

#include "estimates.hpp"
#include "flows.hpp"
#include "pull.hpp"

namespace pulld::scheduler {

struct Ranked {
  Pull* pull = nullptr;
  const Flow* flow = nullptr;  // The one in which it ranks best.
  Duration needs{};            // Of the link. It is assumed if the size is not known.
};

// The one rule of order: pulls go in the order in which they would finish if all shared fairly,
// first between tenants by weight, and then between one tenant's pulls.
class FairQueue {
 public:
  explicit FairQueue(const Estimates& estimates) : estimates_{estimates} {}

  // Call after any change to the pull. Place::none takes it out for good.
  void update(Pull& pull);
  // Charges its tenants for its slot since the last call, and for these bytes and tokens.
  void charge(Pull& pull, Bytes bytes, int tokens);
  void note_stall();

  // The waiting pulls that have a chance to go next.
  [[nodiscard]] std::vector<Pull*> shortlist() const;
  [[nodiscard]] std::vector<Ranked> rank(std::vector<Pull*> pulls) const;
  // The waiting pulls that have run before, the oldest first.
  [[nodiscard]] const std::map<PullId, Pull*>& paused() const { return paused_; }

 private:
  void renew_tickets(Pull& pull);
  void update_finish(const Pull& pull, Ticket& ticket) const;
  [[nodiscard]] double unsized_bytes(std::span<Pull* const> pulls) const;
  [[nodiscard]] double cost(const Pull& pull, double unsized) const;
  [[nodiscard]] double position(const Pull& pull, const Ticket& ticket, double unsized) const;
  [[nodiscard]] Pull* newest_after_stall() const;
  void move_up(Pull& newest, std::vector<Ranked>& order) const;

  const Estimates& estimates_;
  Flows flows_;
  std::map<PullId, Pull*> untried_;
  std::map<PullId, Pull*> paused_;
  std::map<PullId, Lane> lanes_;  // Of the waiting pulls.
  Instant stall_forgotten_at_{};
};

}  // namespace pulld::scheduler
