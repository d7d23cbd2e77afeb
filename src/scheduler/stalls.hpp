#pragma once

#include "state.hpp"

// Tells a stuck pull from one that only looks it, and deals with it.
namespace pulld::scheduler {

inline constexpr Duration step_aside_after = std::chrono::seconds{3};

// Updates a pull's health from one look, `elapsed` after the last.
void assess(State& state, Pull& pull, const News& news, Duration elapsed);

// Fails, reconnects and moves aside the running pulls that call for it.
void treat_stalls(State& state);

// Whether the pull has forfeited its claim to a slot.
bool is_slow(const State& state, const Pull& pull);

// Whether a slow pull may be stopped so that a waiting one can run.
bool may_displace(const State& state, const Pull& pull, Priority for_whom);

// Stops a slow pull for another's sake. It then ranks behind the healthy.
void evict(State& state, Pull& pull, PauseReason reason);

}  // namespace pulld::scheduler
