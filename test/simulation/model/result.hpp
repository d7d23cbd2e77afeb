#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "pulld/scheduler/events.hpp"
#include "pulld/scheduler/status.hpp"

namespace pulld::simulation {

// One PullImage of the kubelet's, or a prefetch.
struct Call {
  std::size_t pod = 0;
  std::size_t container = 0;
  std::size_t image = 0;
  double asked = 0;
  double ended = 0;                             // It was answered, or its pod left.
  std::optional<scheduler::PullResult> result;  // Empty if its pod left.
  std::optional<scheduler::Outcome> outcome;    // The runtime's reply, if that was the answer.
  bool prefetch = false;

  [[nodiscard]] bool succeeded() const { return result == scheduler::PullResult::success; }
  [[nodiscard]] bool failed() const { return result && !succeeded(); }
};

// What registries were asked for, and what they sent.
struct Traffic {
  double bytes = 0;
  double requests = 0;
};

struct Result {
  struct TimedEvent {
    double at;
    scheduler::Event event;
  };
  std::vector<std::optional<double>> waits;  // For each pod that got all its images.
  std::vector<Call> calls;
  std::vector<TimedEvent> events;
  std::vector<Traffic> traffic;                 // For each image.
  std::vector<scheduler::PullStatus> statuses;  // All that Scenario::status_at showed.
  double most_disk_used = 0;                    // At any inspection.

  // Infinite if the pod did not get all its images.
  [[nodiscard]] double wait(std::size_t pod) const;
  [[nodiscard]] double mean_wait() const;
  [[nodiscard]] double bytes_sent() const;
  [[nodiscard]] double megabytes() const { return bytes_sent() / 1e6; }
  [[nodiscard]] double requests() const;
  [[nodiscard]] const scheduler::event::Finished& last_finished() const;
  // When each such event happened to the image, or to any.
  template <class What>
  [[nodiscard]] std::vector<double> times(std::string_view image = {}) const {
    std::vector<double> found;
    for (const auto& [at, event] : events) {
      const bool chosen = image.empty() || event.image == image;
      if (chosen && std::holds_alternative<What>(event.what)) found.push_back(at);
    }
    return found;
  }
  template <class What>
  [[nodiscard]] double count(std::string_view image = {}) const {
    return static_cast<double>(times<What>(image).size());
  }
};

}  // namespace pulld::simulation
