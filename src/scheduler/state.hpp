#pragma once

#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cores.hpp"
#include "layer_book.hpp"
#include "permits.hpp"
#include "pull.hpp"
#include "pulld/scheduler/effects.hpp"
#include "pulld/scheduler/policy.hpp"
#include "ranking.hpp"
#include "size_memory.hpp"

namespace pulld::scheduler {

// All that the scheduler knows, and the transitions of a pull. Only those move a pull between
// places, so the counters and the effects cannot drift from the states.
struct State {
  Instant now{};
  Effects effects;
  std::optional<Instant> wakeup;

  Policy policy;
  TokenBucket bucket;
  RuntimeState runtime;
  Instant runtime_left_at{};
  Instant admissions_resume_at{};
  bool shutting_down = false;
  bool io_pressure = false;
  std::mt19937_64 random;

  std::uint64_t pulls_created = 0;
  std::map<PullId, Pull> pulls;  // Oldest first.
  std::unordered_map<std::string_view, Pull*> by_key;
  std::unordered_map<CallerId, Pull*> by_caller;
  std::map<std::string, Registry> registries;

  Ranking ranking;
  std::set<std::pair<Instant, PullId>> delayed;
  std::vector<Pull*> running;  // In order of starting.
  int slots = 0;
  int aside = 0;
  int paused = 0;        // Queued pulls that have run.
  Instant wary_since{};  // See Ranking::Context.
  Instant wary_until{};
  PullId turn{};  // A starved pull that goes next whatever its rank.
  Instant next_turn_at{};

  LayerBook layers;
  SizeMemory sizes;
  Permits permits;
  Cores cores;
  Meter meter;
  Capacity link{Capacity::OnDrop::remember};
  int streams = 0;        // Layers being served at the last look.
  int mixed_samples = 0;  // Those of `link` in which several registries were sending.
  Instant sounded_at{};
  Instant reconnected_at{};  // Of any pull.

  bool inspecting = false;
  Instant inspected_at{};
  std::map<PullId, Instant> just_stopped;  // Due one more look, for what the cancel flushed.

  [[nodiscard]] Pull* find(PullId id);
  [[nodiscard]] double jitter();
  // Ignores a time that has passed.
  void wake_at(Instant at);
  void emit(const Pull& pull, decltype(Event::what) what);
  void emit(const Pull& pull, const Caller& caller, decltype(Event::what) what);

  Pull& create(const Request& request);
  void add_caller(Pull& pull, CallerId id, const Caller& caller);
  void remove_caller(Pull& pull, CallerId id);

  // Also keeps Registry::waiting, the delay set and the ranking's queue.
  void move(Pull& pull, Place place);
  // Runs `change` on a pull in any place, where it alters what the pull is ranked by.
  template <class Change>
  void rerank(Pull& pull, Change change) {
    const bool queued = pull.place == Place::queue;
    if (queued) ranking.dequeue(pull);
    change();
    if (queued) ranking.enqueue(pull);
  }
  void credit(Pull& pull, const LayerBook::Change& change);
  // Its attempt may have left partial layers, for it or for others to resume.
  void note_interruption(Pull& pull);
  void learn_range(const Pull& pull, RangeSupport range);

  void start(Pull& pull, Place place);
  void pause(Pull& pull, PauseReason reason, Duration rest = {});
  // For an attempt that has ended, by itself or by a StopAttempt.
  void requeue(Pull& pull, Duration rest);
  // Destroys the pull. Stops its attempt, unless that has just ended with `outcome`.
  void finish(Pull& pull, PullResult result, std::optional<Outcome> outcome = {});

  void apply_limits(const std::string& host, Registry& registry) const;

 private:
  Registry& registry_for(const std::string& host);
  void set_lead(Pull& pull, const Caller& caller);
  void count(Pull& pull, int change);
  void stop_attempt(Pull& pull);
};

}  // namespace pulld::scheduler
