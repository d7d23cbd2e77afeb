#pragma once

#include "estimates.hpp"
#include "observer.hpp"
#include "pull.hpp"

// The second stage. It says what a pull is doing, how it is doing, and what it waits for.
namespace pulld::scheduler {

// `holder` is the pull that Measured::layer_holder names, if any. It has been judged already.
[[nodiscard]] Verdict judge(const Estimates& estimates, const Observation& seen,
                            const Pull* holder);

// The verdict with which a pull begins an attempt, or a wait.
[[nodiscard]] Verdict judge_afresh(const Context& context, const Pull& pull);

// The verdict after the last look at an attempt that has ended.
[[nodiscard]] Verdict judge_ended(const Pull& pull, const Observation& seen);

// The verdict on a pull that is stopped because it is stuck, and then rests.
[[nodiscard]] Verdict judge_displaced(const Pull& pull, PauseReason reason, Duration rest);

// The verdict on one that is reconnected at its timeout. It gets a moment to show progress.
[[nodiscard]] Verdict judge_at_timeout(const Estimates& estimates, const Pull& pull);

}  // namespace pulld::scheduler
