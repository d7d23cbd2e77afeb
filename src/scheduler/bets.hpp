#pragma once

#include <span>

#include "estimates.hpp"
#include "table.hpp"

namespace pulld::scheduler {

// Whether a running pull may be stopped, and whether that would pay.
class Bets {
 public:
  Bets(const Estimates& estimates, const Table& table) : estimates_{estimates}, table_{table} {}

  // A trickle looks like a slow link, so on such a link each pull runs long enough to tell.
  [[nodiscard]] bool is_owed_trial(const Pull& pull) const;

  [[nodiscard]] bool may_pause(const Ranked& running, const Ranked& for_whom) const;
  [[nodiscard]] bool gives_way_for_nothing(const Ranked& running, const Ranked& entry) const;
  [[nodiscard]] bool may_pause_for_trial(const Pull& pull, const Pull& for_whom) const;
  [[nodiscard]] bool may_displace(const Pull& pull) const;
  // For the sake of the disk or of the operator's cap, however long the pause will be.
  [[nodiscard]] bool may_hold(const Pull& pull) const;
  // Whether it holds permits that it does not use, and has had its time to show otherwise.
  [[nodiscard]] bool may_take_permits_of(const Pull& pull, const Ranked& for_whom) const;

  [[nodiscard]] bool worth_swapping(const Ranked& running, const Ranked& waiting) const;
  // These two include may_pause.
  [[nodiscard]] bool worth_pausing_for(const Ranked& running, std::span<const Ranked> ahead) const;
  [[nodiscard]] bool worth_pausing_to_gain(const Ranked& running, Duration gain) const;

 private:
  [[nodiscard]] bool can_stop(const Pull& pull) const;
  [[nodiscard]] bool may_lose_staged(const Pull& pull, const Staging& staging) const;
  [[nodiscard]] bool is_on_second_try(const Pull& pull) const;
  [[nodiscard]] bool has_begun(const Pull& pull) const;
  [[nodiscard]] bool leaves_layer_that_cannot_resume(const Pull& pull) const;
  [[nodiscard]] Duration pause_cost(const Pull& pull) const;
  [[nodiscard]] double urgency(const Ranked& entry, const Ranked& over) const;

  const Estimates& estimates_;
  const Table& table_;
};

}  // namespace pulld::scheduler
