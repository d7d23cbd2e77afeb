#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "pulld/scheduler/effects.hpp"
#include "simulation/model/result.hpp"
#include "simulation/model/scenario.hpp"

namespace pulld::simulation {

struct BrokenPromise : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Holds a scheduler to the promises that one run can show, judging only by its inputs and effects.
// Caller n made call n.
class Referee {
 public:
  Referee(const Scenario& scenario, const std::vector<Call>& calls);

  void reloaded(const scheduler::Policy& policy);
  void submitted(scheduler::CallerId caller);
  void withdrawn(scheduler::CallerId caller);
  void ended(scheduler::PullId pull, scheduler::Outcome outcome);
  void observed(const scheduler::Progress& progress);
  void check(double now, const scheduler::Effect& effect);
  void check_nothing_left() const;

  [[nodiscard]] std::optional<scheduler::Outcome> last_outcome(scheduler::PullId pull) const;

 private:
  struct Attempt {
    scheduler::CallerId caller{};
    std::size_t arrivals_before = 0;
    std::optional<scheduler::Outcome> outcome;
  };
  struct Record {
    Attempt latest;
    Attempt last_reply;  // The last attempt that the runtime itself ended.
    bool running = false;
    bool only_unpacking = false;
  };
  // What the node, or one registry, has in use.
  struct Usage {
    int in_flight = 0;
    double tokens_owed = 0;
    double counted_at = 0;
  };
  struct Queued {
    std::size_t callers = 0;
    std::size_t bytes = 0;
  };

  void check_start(double now, const scheduler::StartAttempt& start);
  void check_limits(double now, Usage& usage, std::optional<int> slots,
                    scheduler::RateLimit rate) const;
  void check_answer(double now, const scheduler::Answer& answer);
  void check_reply(const scheduler::Answer& answer) const;
  void check_queue_full(const Pod& pod) const;
  void check_event(const scheduler::Event& event);
  void mark_stopped(Record& record);
  [[nodiscard]] Record& record_of(scheduler::PullId pull);
  [[nodiscard]] bool may_fail(const Call& asked) const;
  [[nodiscard]] const Call& call(scheduler::CallerId caller) const;

  const Scenario& scenario_;
  const std::vector<Call>& calls_;
  scheduler::Policy policy_;
  bool has_observed_ = false;
  double shortest_timeout_ = never;
  std::size_t arrivals_ = 0;
  std::map<scheduler::CallerId, std::size_t> waiting_;  // With the number of its arrival.
  std::map<std::string, Queued> queued_;                // By namespace.
  std::map<scheduler::PullId, Record> pulls_;
  int inherited_ = 0;  // In flight at a reload, which may be more than the new limit.
  Usage node_;
  std::vector<Usage> registries_;
};

}  // namespace pulld::simulation
