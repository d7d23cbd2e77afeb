#pragma once

#include <optional>
#include <span>

#include "actions.hpp"
#include "bets.hpp"

namespace pulld::scheduler {

// The planner's part that keeps pulls from filling the disk.
class DiskPlan {
 public:
  DiskPlan(const Estimates& estimates, const Table& table, std::span<const Ranked> order);

  // What ends or pauses the pull for lack of space, whether or not it runs.
  [[nodiscard]] std::optional<Action> review(Pull& pull) const;
  // What keeps a pull that does not run from starting.
  [[nodiscard]] std::optional<Wait> wait(const Pull& pull) const;

 private:
  [[nodiscard]] std::optional<Shortage> cannot_fit(const Pull& pull) const;
  [[nodiscard]] std::optional<Shortage> crosses_reserve(const Pull& pull) const;
  [[nodiscard]] bool awaits_image_gc(const Pull& pull) const;
  [[nodiscard]] bool is_held(const Pull& pull) const;
  [[nodiscard]] bool is_crowded_out(const Pull& pull) const;
  [[nodiscard]] std::optional<Wait> wait_for_temporary_space(const Pull& pull) const;

  const Context& context_;
  const DiskSpace& disk_;
  const Table& table_;
  Bets bets_;
  bool one_waits_to_run_alone_;
};

}  // namespace pulld::scheduler
