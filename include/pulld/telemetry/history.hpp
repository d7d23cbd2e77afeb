#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "pulld/scheduler/events.hpp"

namespace pulld::telemetry {

struct AttemptError {
  int attempt = 0;
  int code = 0;      // A gRPC status code.
  std::string text;  // Redacted.
};

struct PullRecord {
  scheduler::PullId pull{};
  std::string image;
  std::string pod_namespace;
  std::string pod_name;
  scheduler::Priority priority = scheduler::Priority::normal;
  std::chrono::system_clock::time_point finished_at;
  scheduler::event::Finished outcome{};
  std::vector<AttemptError> errors;
  bool outage_fallback = false;
  bool prefetch = false;
};

// The most recent pulls, each with its most recent errors, in bounded memory.
class History {
 public:
  void record(const scheduler::Event& event, std::chrono::system_clock::time_point now);
  // Attaches the error to the pull's latest attempt. Ignored if that pull never started.
  void add_error(scheduler::PullId pull, int code, std::string_view text);

  // Ignored if the pull is not among the finished ones.
  void note_outage_fallback(scheduler::PullId pull);

  // Oldest first.
  [[nodiscard]] const std::deque<PullRecord>& finished() const { return finished_; }
  // Null if the pull has none, or is over.
  [[nodiscard]] const AttemptError* last_error(scheduler::PullId pull) const;

 private:
  struct Attempts {
    int latest = 0;
    std::vector<AttemptError> errors;
  };

  std::unordered_map<scheduler::PullId, Attempts> started_;
  std::deque<PullRecord> finished_;
};

}  // namespace pulld::telemetry
