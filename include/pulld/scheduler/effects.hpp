#pragma once

#include <variant>
#include <vector>

#include "pulld/scheduler/events.hpp"
#include "pulld/scheduler/ids.hpp"

// What the scheduler asks the engine to do, in order.
namespace pulld::scheduler {

// Send this caller's PullImage to the runtime, and report its end to Scheduler::complete.
struct StartAttempt {
  PullId pull;
  CallerId caller;
  // First empty the partial layers in the pull's lease, except those that another pull is writing.
  bool from_zero = false;
};

// Cancel the running PullImage and keep its bytes. Its end must not be reported.
struct StopAttempt {
  PullId pull;
};

// Look at these pulls, and answer with exactly one Scheduler::observe, even on failure.
// A pull that was just stopped may be among them. One that the runtime has yet to get is left out
// of the answer.
struct Inspect {
  std::vector<PullId> pulls;
  bool wants_reclaimable = false;  // See DiskSpace::reclaimable.
};

// Ask whether this caller's image is on the node, and answer with one Scheduler::report_presence.
struct CheckPresence {
  PullId pull;
  CallerId caller;
};

// For success and error the answer is the runtime's last reply to this pull, unchanged.
// A caller that withdrew gets none.
struct Answer {
  PullId pull;
  CallerId caller;
  PullResult result;
  Shortage shortage;  // For PullResult::no_space.
};

// The pull is over and no effect names it again.
struct Release {
  PullId pull;
  bool keep_bytes;  // A later pull may want to resume them.
};

using Effect =
    std::variant<StartAttempt, StopAttempt, Inspect, CheckPresence, Answer, Release, Event>;
using Effects = std::vector<Effect>;

}  // namespace pulld::scheduler
