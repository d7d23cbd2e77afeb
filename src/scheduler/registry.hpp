#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "capacity.hpp"
#include "context.hpp"
#include "meter.hpp"
#include "pulld/base/units.hpp"
#include "pulld/scheduler/ids.hpp"
#include "retry.hpp"
#include "token_bucket.hpp"

namespace pulld::scheduler {

// What happened the last time that a partial layer was asked for again.
enum class Resuming { unknown, works, fails };

// What downloads from one registry have shown. Written by the observer.
struct Path {
  Meter meter;
  Capacity capacity;
  std::optional<Duration> setup;  // From an attempt's start to its first layer request.
  Resuming resuming = Resuming::unknown;
  Instant failed_to_resume_at{};
  Duration left_room_for{};
  bool limits_itself = false;  // It has been seen to send less than the link would have let it.
  int streams = 0;             // At the last inspection.

  // What looked like a refusal to resume may have been another fault, so it is tried again in time.
  void doubt_old_failure(const Context& context) {
    const bool old = context.now - failed_to_resume_at > context.tuning.outage_memory;
    if (resuming == Resuming::fails && old) resuming = Resuming::unknown;
  }

  [[nodiscard]] Duration setup_time(const Tuning& tuning) const {
    return setup.value_or(tuning.assumed_setup);
  }
};

struct Registry {
  std::string host;
  bool limited = false;  // The operator gave it limits of its own.
  TokenBucket bucket;
  std::optional<int> max_parallel;

  Path path;
  RetryBudget retries;

  int pulls = 0;
  int queued = 0;
  int slots = 0;
  std::set<PullId> backing_off;  // Until the budget allows their retries.
  Instant last_used{};
};

// The registries of all pulls, and those last used by earlier ones.
class Registries {
 public:
  Registry& acquire(const Context& context, const std::string& host);
  void release(Instant now, Registry& registry);
  void reconfigure(const Context& context);

 private:
  std::map<std::string, Registry> by_host_;
  std::set<std::pair<Instant, std::string>> unused_;  // By Registry::last_used.
};

}  // namespace pulld::scheduler
