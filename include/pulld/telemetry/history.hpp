#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <span>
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
  std::chrono::system_clock::time_point finished_at;
  scheduler::event::Finished outcome{};
  std::vector<AttemptError> errors;
};

// The errors of the running and the most recent pulls, by which the engine explains a wait. What
// `pullctl history` lists is in HistoryStore.
class History {
 public:
  void record(const scheduler::Event& event, std::chrono::system_clock::time_point now);
  // Attaches the error to the pull's latest attempt. Ignored if that pull never started.
  void add_error(scheduler::PullId pull, int code, std::string_view text);

  // Oldest first.
  [[nodiscard]] const std::deque<PullRecord>& finished() const { return finished_; }
  // The most recent ones, oldest first. Empty if the pull is over.
  [[nodiscard]] std::span<const AttemptError> errors(scheduler::PullId pull) const;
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
