#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/scheduler/effects.hpp"
#include "pulld/scheduler/inputs.hpp"
#include "pulld/scheduler/policy.hpp"
#include "pulld/scheduler/status.hpp"
#include "pulld/scheduler/tuning.hpp"

namespace pulld::scheduler {

// Decides when each pull runs; docs/scheduling.md explains how. It has no clock and does no I/O:
// time is an argument and effects are return values. Ids it does not know are ignored, because
// every input can race with the end of its pull. Nothing starts until the runtime is reachable.
class Scheduler {
 public:
  // The seed drives retry jitter.
  Scheduler(Policy policy, int cores, std::uint64_t seed, const Tuning& tuning = {});
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  // Call before the first submit, so that ids go on from those of an earlier pulld.
  void number_pulls_after(PullId last);
  // An id that no pull will get, for a call that is refused before it has one.
  [[nodiscard]] PullId spare_id();

  [[nodiscard]] Effects submit(Instant now, CallerId caller, const Request& request);
  // The caller hung up.
  [[nodiscard]] Effects withdraw(Instant now, CallerId caller);
  // Answers the callers all at once, so that none of them starts in between. A pull goes on if
  // others wait for it.
  [[nodiscard]] Effects dismiss(Instant now, const std::vector<CallerId>& callers,
                                PullResult result);
  [[nodiscard]] Effects reconsider(Instant now, const std::vector<Ruling>& rulings);

  [[nodiscard]] Effects complete(Instant now, PullId pull, const AttemptResult& result);
  // `io_pressure` is the share of recent time, 0 to 1, in which all of the node's work was stalled
  // on I/O (PSI's "full avg10"); 0 if unknown.
  [[nodiscard]] Effects observe(Instant now, const std::vector<Progress>& pulls, double io_pressure,
                                const DiskSpace& disk = {});
  [[nodiscard]] Effects report_presence(Instant now, PullId pull, bool present);
  [[nodiscard]] Effects set_runtime(Instant now, RuntimeState runtime);

  // Stops no running pull: a lower limit is reached as they finish.
  [[nodiscard]] Effects reconfigure(Instant now, Policy policy);
  // Starts no new pull before `until`; a past time resumes.
  [[nodiscard]] Effects pause_admissions(Instant now, Instant until);
  // Ends every pull, and any submitted later, with PullResult::shutdown.
  [[nodiscard]] Effects shut_down(Instant now);

  // Call at next_wakeup(), which any input can change. Calling early is harmless.
  [[nodiscard]] Effects advance(Instant now);
  [[nodiscard]] std::optional<Instant> next_wakeup() const;

  // Whether a running attempt is for this caller.
  [[nodiscard]] bool is_served(CallerId caller) const;
  // Whether that attempt has all its bytes, so that a stop may come too late.
  [[nodiscard]] bool is_finishing(CallerId caller) const;
  // Running pulls first, then the others in the order they would start.
  [[nodiscard]] std::vector<PullStatus> status(Instant now) const;
  [[nodiscard]] Summary summary(Instant now) const;

 private:
  struct Stages;
  [[nodiscard]] Stages& at(Instant now) const;

  std::unique_ptr<Stages> stages_;
};

}  // namespace pulld::scheduler
