#pragma once

#include <optional>
#include <span>

#include "actions.hpp"
#include "bets.hpp"
#include "load.hpp"

namespace pulld::scheduler {

// The planner's part for containerd 2.1+: whom to stop, so that a running pull gets a permit.
class PermitPlan {
 public:
  // `load` is that of the pulls that rank ahead. `behind` has the other running pulls, the last
  // ranked first.
  PermitPlan(const Estimates& estimates, const Table& table, const Load& load,
             std::span<const Ranked> behind)
      : estimates_{estimates},
        context_{estimates.context()},
        table_{table},
        bets_{estimates, table},
        load_{load},
        behind_{behind} {}

  [[nodiscard]] std::optional<Action> secure_permits(const Ranked& entry) const;

 private:
  [[nodiscard]] std::optional<Action> take_permits_back(const Ranked& entry) const;
  [[nodiscard]] std::optional<Action> free_permit(const Ranked& entry) const;

  const Estimates& estimates_;
  const Context& context_;
  const Table& table_;
  Bets bets_;
  const Load& load_;
  std::span<const Ranked> behind_;
};

}  // namespace pulld::scheduler
