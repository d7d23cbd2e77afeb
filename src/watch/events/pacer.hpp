#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "../pods/digest.hpp"
#include "pulld/base/units.hpp"

namespace pulld::watch {

enum class Reason { waiting, progress, stalled, retrying };

// One request to the API server.
struct EventWrite {
  PodName pod;
  Reason reason = Reason::waiting;
  std::string message;
  Instant reported{};
  int count = 1;
  bool exists = false;  // The event is to be patched, not created.
};

// Decides which event is written when. It has no I/O and no clock. It holds one text for each pod
// and reason, so nothing queues.
class EventPacer {
 public:
  // The node may make this many writes at once, and earns one more in each period.
  static constexpr int burst = 25;
  static constexpr Duration period = std::chrono::seconds{4};
  // The time from one write of an event to the next doubles between these.
  static constexpr Duration first_interval = std::chrono::seconds{10};
  static constexpr Duration longest_interval = std::chrono::minutes{5};

  enum class Outcome {
    written,
    wrong_verb,  // The event to create exists, or the one to patch has expired.
    refused,     // Trying the same again is of no use.
    postponed,
  };

  void report(Instant now, const PodName& pod, Reason reason, std::string message);
  // These drop the texts that are not written yet.
  void cancel(const PodName& pod);
  void cancel_all();
  void forget(const PodName& pod) { pods_.erase(pod); }

  // Call finish() for each write before taking the next.
  std::optional<EventWrite> take(Instant now);
  void finish(Instant now, const EventWrite& write, Outcome outcome);
  void pause_until(Instant end) { paused_until_ = end; }

  // When take() will next give a write, unless something changes.
  std::optional<Instant> next_due() const;

 private:
  struct Event {
    std::optional<std::string> unwritten;
    Instant reported{};
    Instant due = Instant::min();
    Duration interval = first_interval;
    int count = 0;
    bool exists = false;
  };
  struct Pod {
    std::map<Reason, Event> events;
    std::uint64_t last_turn = 0;
  };

  Instant node_ready() const;

  std::map<PodName, Pod> pods_;
  std::uint64_t turns_ = 0;
  std::optional<Instant> bucket_full_at_;
  Instant paused_until_ = Instant::min();
};

}  // namespace pulld::watch
