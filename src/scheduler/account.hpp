#pragma once

#include "estimates.hpp"
#include "observer.hpp"
#include "pull.hpp"

// Every stop is a bet, whose cost shows only afterwards. Each pull has an account of what it lost,
// and is stopped only while that leaves room for the worst that one more stop could cost.
namespace pulld::scheduler {

[[nodiscard]] bool affords_time(const Estimates& estimates, const Pull& pull);
[[nodiscard]] bool affords_bytes(const Estimates& estimates, const Pull& pull);
// It was stopped before it had shown a byte, and has lost all the time that it may.
[[nodiscard]] bool is_owed_attempt(const Estimates& estimates, const Pull& pull);

// Call before the attempt is stopped.
void charge_stop(const Estimates& estimates, Pull& pull);
// Charges the time that a restarted attempt takes to get back to where the last one was.
void charge_catching_up(const Estimates& estimates, const Observation& seen);

}  // namespace pulld::scheduler
