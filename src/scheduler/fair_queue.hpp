#pragma once

#include <map>
#include <span>
#include <vector>

#include "estimates.hpp"
#include "flows.hpp"
#include "order.hpp"
#include "pull.hpp"

namespace pulld::scheduler {

// Ranks the pulls. Tenants go in the order in which their next pulls would finish if all tenants
// shared by weight, and order_within ranks each one's pulls.
class FairQueue {
 public:
  explicit FairQueue(const Estimates& estimates) : estimates_{estimates} {}

  // Call after any change to the pull. Place::none takes it out for good.
  void update(Pull& pull);
  // Charges its tenants for its slot since the last call, and for these bytes and tokens.
  void charge(Pull& pull, Bytes bytes, int tokens);
  // Runs the tenants' baselines on.
  void pass_time(std::span<Pull* const> running, Duration elapsed);
  void note_stall();

  [[nodiscard]] int size() const { return static_cast<int>(lanes_.size()); }
  // The waiting pulls that have a chance to go next.
  [[nodiscard]] std::vector<Pull*> shortlist() const;
  [[nodiscard]] std::vector<Ranked> rank(std::vector<Pull*> pulls) const;
  // The waiting pulls that have run before, the oldest first.
  [[nodiscard]] const std::map<PullId, Pull*>& paused() const { return paused_; }

 private:
  void renew_tickets(Pull& pull);
  [[nodiscard]] double unsized_bytes(std::span<Pull* const> pulls) const;
  [[nodiscard]] double cost(const Pull& pull, double bytes) const;
  [[nodiscard]] double head_start(const Pull& pull) const;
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
