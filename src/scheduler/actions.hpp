#pragma once

#include <variant>

#include "pull.hpp"
#include "pulld/scheduler/events.hpp"
#include "pulld/scheduler/status.hpp"

// What the planner returns.
namespace pulld::scheduler {

struct Start {
  Pull* pull;
  Place place;
  bool takes_token = true;
};

// The pull goes back to the queue.
struct Stop {
  Pull* pull;
  PauseReason reason;
  bool stuck = false;  // It rests first, and then counts as stalled.
};

// The pull gets a new attempt at once, in the same place.
struct Reconnect {
  Pull* pull;
  bool at_timeout = false;  // Only to see whether its buffers hold any progress.
};

// A running pull gives up its slot, or takes one again.
struct Move {
  Pull* pull;
  Place place;
};

// The callers that joined after the attempt began get a pull of their own.
struct Split {
  Pull* pull;
};

struct End {
  Pull* pull;
  PullResult result;
  Shortage shortage;  // For PullResult::no_space.
};

using Action = std::variant<Start, Stop, Reconnect, Move, Split, End>;

struct Wait {
  WaitReason reason = WaitReason::none;
  Instant until{};  // Unset if only an event can end it.
};

}  // namespace pulld::scheduler
