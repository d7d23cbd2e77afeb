#include "costs.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace pulld::scheduler {
namespace {

// Stands in until the first measurement, a fraction of a second into the first download.
constexpr double assumed_rate = 25e6;

// The estimates are rough and a pause has side effects, so a gain must beat its cost this often.
constexpr double margin = 3;

// A probe that pauses a download may find nothing shorter, so it needs a wider margin.
constexpr double probe_margin = 8;

// Each holds a lease and partial layers. Past this many, probes are kept for likely wins.
constexpr int many_paused = 32;

constexpr Duration trial = std::chrono::seconds{1};

bool crawls(const Capacity& capacity) {
  return capacity.known() && capacity.stream_rate() < crawl_rate;
}

double link_rate(const State& state) {
  return state.link.known() ? state.link.rate() : assumed_rate;
}

double registry_rate(const State& state, const Registry& registry) {
  return registry.capacity.known() ? registry.capacity.rate() : link_rate(state);
}

double restart_time(Duration setup) {
  return to_seconds(setup) + 0.05;
}

// What it waited for its first byte it would have to wait again.
double first_byte_cost(const State& state, const Pull& pull) {
  const double fair = fair_stream_rate(state, *pull.registry);
  const double step = fair > 0 ? 1.5 * step_bytes / fair : 0;
  return std::max(to_seconds(pull.download.first_byte_time()),
                  to_seconds(pull.download.first_step_time()) - step);
}

double pause_cost(const State& state, const Pull& pull) {
  double cost = restart_time(pull.registry->setup_time()) + first_byte_cost(state, pull) +
                to_seconds(pull.download.unpacking_for() + pull.download.rehash_time());
  // A replay takes the link from everyone, and again at each pause.
  if (pull.registry->replays()) cost += replay_time(state, pull) * pull.attempts;
  for (const TokenBucket* bucket : {&state.bucket, &std::as_const(pull.registry->bucket)}) {
    if (bucket->ready_at() + bucket->interval() > state.now) cost += to_seconds(bucket->interval());
  }
  return cost;
}

// Whether a probe can run without first pausing anything.
bool probes_beside(const State& state) {
  const auto permits = state.permits.count();
  return state.policy.adaptive && (!permits || state.streams < *permits);
}

double probe_beside_time(const State& state) {
  return 2 * std::max(restart_time(usual_setup), to_seconds(state.bucket.interval()));
}

// How many of `other`'s seconds one of `pull`'s is worth.
double urgency_over(const Pull& pull, const Pull& other) {
  const int classes = static_cast<int>(other.lead.priority) - static_cast<int>(pull.lead.priority);
  return std::pow(100.0, classes) * weight(pull) / weight(other);
}

}  // namespace

double fair_stream_rate(const State& state, const Registry& registry) {
  if (!registry.capacity.known()) return 0;
  const int streams = std::max(1, registry.streams);
  const double rate = registry.capacity.expected(streams) / streams;
  return state.link.known() ? std::min(rate, state.link.rate() / std::max(1, state.streams)) : rate;
}

double time_alone(const State& state, const Pull& pull) {
  if (pull.present) return 0;
  const double bytes = pull.download.sized() ? static_cast<double>(pull.download.remaining())
                                             : pull.work.value_or(unsized_work(state));
  return bytes / std::min(registry_rate(state, *pull.registry), link_rate(state) / pull.slowness);
}

double replay_time(const State& state, const Pull& pull) {
  return static_cast<double>(pull.download.partial_bytes()) / registry_rate(state, *pull.registry);
}

double unsized_work(const State& state) {
  double restart = restart_time(usual_setup);
  for (const Pull* pull : state.running)
    restart = std::max(restart, restart_time(pull->registry->setup_time()));
  const double horizon = probes_beside(state) ? probe_beside_time(state) : probe_margin * restart;
  const double work = horizon * link_rate(state);
  return state.paused < many_paused ? work : std::max(work, 2 * state.sizes.typical());
}

Ranking::Context ranking_context(const State& state) {
  const bool wary = state.now < state.wary_until;
  return {.unsized_work = unsized_work(state),
          .newest_first = wary || crawls(state.link),
          .wary_since = wary ? std::optional{state.wary_since} : std::nullopt,
          .count_slowness = !state.policy.adaptive || state.permits.count().has_value()};
}

bool is_owed_trial(const Pull& pull) {
  return crawls(pull.registry->capacity) && !pull.suspect &&
         pull.health.blocker != Blocker::shared_layer && pull.served_for < trial;
}

bool may_pause(const State& state, const Pull& pull, Priority for_whom) {
  if (for_whom != Priority::critical && is_owed_trial(pull)) return false;
  if (!pull.health.visible || pull.download.only_unpacking()) return false;
  // It restarted with all its bytes, and is unpacking unless it hangs before that.
  if (pull.download.sized() && pull.download.remaining() == 0 && !pull.suspect) return false;
  // A critical pull may cut a first turn short, but not the later ones.
  return state.now >= pull.turn_ends_at || (for_whom == Priority::critical && pull.turns == 1);
}

bool worth_swapping(const State& state, const Pull& running, const Pull& waiting) {
  if (!running.download.sized() || !may_pause(state, running, waiting.lead.priority)) return false;
  const double left = time_alone(state, running);
  const double cost = pause_cost(state, running);
  if (left < 2 * cost) return false;
  if (state.policy.order == PullOrder::arrival) {
    return waiting.lead.priority < running.lead.priority;
  }
  return left * urgency_over(waiting, running) - time_alone(state, waiting) > margin * cost;
}

bool worth_probing(const State& state, const Pull& pull, std::span<const Pull* const> ahead) {
  if (pull.attempts > 0 || pull.work || !probes_beside(state) || state.paused >= many_paused)
    return false;
  if (state.policy.order == PullOrder::arrival) return false;
  return std::ranges::any_of(ahead, [&](const Pull* other) {
    return weight(*other) > weight(pull) && other->lead.priority == pull.lead.priority &&
           time_alone(state, *other) > probe_beside_time(state);
  });
}

bool worth_shedding(const State& state, const Pull& pull, std::span<const Pull* const> ahead) {
  if (ahead.empty() || !may_pause(state, pull, ahead.front()->lead.priority)) return false;
  const double left = time_alone(state, pull);
  const double cost = pause_cost(state, pull);
  if (left < cost) return false;
  double gain = 0;
  for (const Pull* other : ahead) {
    gain += urgency_over(*other, pull) * std::min(left, time_alone(state, *other));
  }
  return gain > margin * cost;
}

bool worth_pausing_for(const State& state, const Pull& pull, double gain) {
  return gain > margin * pause_cost(state, pull) && may_pause(state, pull, pull.lead.priority);
}

}  // namespace pulld::scheduler
