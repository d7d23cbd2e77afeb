#pragma once

#include <span>

#include "state.hpp"

// Estimates, and the weighing of a pause against them. All times are in seconds.
namespace pulld::scheduler {

inline constexpr double crawl_rate = mebibyte;

// What one of the registry's layers should be getting now; 0 if that is not known yet.
double fair_stream_rate(const State& state, const Registry& registry);

// How long the rest of the download would take with the link to itself.
double time_alone(const State& state, const Pull& pull);

// How long a registry that ignores Range takes to get back to where the pull is.
double replay_time(const State& state, const Pull& pull);

// The size at which a pull of unknown size is ranked: learning its real size pays only if those
// ahead of it have more left than this.
double unsized_work(const State& state);

Ranking::Context ranking_context(const State& state);

// A very slow path looks the same as one on which only trickling images were tried. So each pull
// from it gets a moment to show which it is.
bool is_owed_trial(const Pull& pull);

// False for a pull that would lose too much, or that is having its turn.
bool may_pause(const State& state, const Pull& pull, Priority for_whom);

// Whether `waiting` gains clearly more by going first than `running` loses.
bool worth_swapping(const State& state, const Pull& running, const Pull& waiting);

// Whether to learn the size of a pull that is behind a long download only because that has more
// pods.
bool worth_probing(const State& state, const Pull& pull, std::span<const Pull* const> ahead);

// Whether the pulls `ahead` gain clearly more from the pull's share of the link than a pause costs.
bool worth_shedding(const State& state, const Pull& pull, std::span<const Pull* const> ahead);

// Whether a pause costs clearly less than so many seconds.
bool worth_pausing_for(const State& state, const Pull& pull, double gain);

}  // namespace pulld::scheduler
