#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "callers.hpp"
#include "table.hpp"

namespace pulld::scheduler {

// Puts callers on pulls, and answers them. An attempt answers only those that asked before it
// began, as the tag may have moved since. The others go on to a new pull.
class Calls {
 public:
  Calls(const Estimates& estimates, Table& table, std::uint64_t seed);

  [[nodiscard]] std::size_t waiting() const { return callers_.size(); }

  [[nodiscard]] bool is_served(CallerId id);
  [[nodiscard]] bool is_finishing(CallerId id);
  void submit(CallerId id, const Request& request);
  // A caller that has hung up, with PullResult::abandoned, gets no answer.
  void dismiss(CallerId id, PullResult result);
  void set_priority(CallerId id, Priority priority, std::optional<std::int32_t> pod_priority);
  // Call after callers have come or gone, as that can change which spec.priority is the highest.
  void rerank();
  // Dismisses the callers that have waited for `timeout`, counted from `since` at the earliest.
  // Returns when the next one will have.
  std::optional<Instant> expire(Duration timeout, Instant since, PullResult result);

  void attempt_ended(Pull& pull, const AttemptResult& result);
  void apply(const Split& split);
  void apply(const End& end);
  void shut_down();

 private:
  struct Ending {
    PullResult result = PullResult::success;
    bool keep_bytes = false;
    bool is_final = true;  // For a pre-pull too.
    Shortage shortage;
  };

  void attach(Pull& pull, Caller& caller);
  void detach(Pull& pull, Caller& caller);
  void change_tenant(Caller& caller, Priority priority, std::optional<std::int32_t> pod_priority);
  [[nodiscard]] Pull* pull_to_join(const Request& request);
  [[nodiscard]] Pull* take_over(const Request& request);
  void adopt_attempt(Pull& pull, const Caller& caller);
  void dismiss(Caller& caller, PullResult result);
  void refuse(CallerId id, const Request& request, PullResult result);
  void pass_error_on(Pull& pull, Outcome outcome);
  void attempt_failed(Pull& pull, const AttemptResult& result);
  void restart_sharers(const Pull& failed);
  void finish(Pull& pull, const Ending& ending);
  void continue_in_new_pull(const Pull& ended, const std::vector<Caller*>& callers, Duration delay,
                            bool rechecks_tag);
  [[nodiscard]] Duration pre_pull_delay(Caller& caller) const;

  const Estimates& estimates_;
  const Context& context_;
  Table& table_;
  Callers callers_;
  std::mt19937_64 random_;
  Instant last_drop_{};  // See may_be_own_fault.
  bool shutting_down_ = false;
};

}  // namespace pulld::scheduler
