#pragma once

#include "pulld/scheduler/status.hpp"
#include "state.hpp"

namespace pulld::scheduler {

// Starts and pauses pulls until the best ranked ones that fit are running.
void dispatch(State& state);

// What stops a queued pull from starting, however much room there is.
struct Gate {
  WaitReason reason = WaitReason::none;
  Instant opens_at{};
};
Gate gate(const State& state, const Pull& pull);

// Which limit, if any, leaves the pull no slot.
WaitReason slot_shortage(const State& state, const Pull& pull);

}  // namespace pulld::scheduler
