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

}  // namespace pulld::scheduler
