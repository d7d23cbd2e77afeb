#pragma once

#include <algorithm>
#include <optional>

#include "pulld/base/units.hpp"
#include "pulld/scheduler/inputs.hpp"
#include "pulld/scheduler/tuning.hpp"

namespace pulld::scheduler {

// A pull's bytes on a runtime that shows no layers, and drops the bytes when an attempt ends.
class Staging {
 public:
  struct Change {
    Bytes gained = 0;
    bool active = false;
    bool progressed = false;
  };

  void start();
  // `silence` is the time since the attempt's last sign of life, and includes `elapsed`.
  Change update(const Tuning& tuning, const Staged& staged, Duration elapsed, Duration silence);

  // The latest look at the present attempt.
  [[nodiscard]] const Staged& seen() const { return seen_; }
  // The time from the attempt's first byte to its latest, which a new attempt would take again.
  [[nodiscard]] Duration receiving_for() const { return receiving_for_; }
  // Over the last whole window in which it had streams.
  [[nodiscard]] std::optional<double> rate() const { return rate_; }
  // The lesser of the last two windows' rates, so that one small layer does not pass for a rate.
  [[nodiscard]] double sustained_rate() const { return sustained_rate_; }

 private:
  Staged seen_;
  Bytes high_water_ = 0;  // Of all attempts.
  Duration receiving_for_{};
  Duration window_{};
  Bytes window_bytes_ = 0;
  std::optional<double> rate_;
  double sustained_rate_ = 0;
};

// What such pulls carry together. Streams that share a slow link get less each as more of them
// run, and streams that trickle do not.
class StagedTraffic {
 public:
  void update(const Tuning& tuning, Instant now, double rate, int streams);
  // A pull has fetched its image at this rate, or faster.
  void note_success(double rate) { fastest_ = std::max(fastest_, rate); }
  // The most that the link has ever been seen to carry.
  [[nodiscard]] double fastest() const { return fastest_; }
  // Whether the link is the reason that a stream gets no more than this.
  [[nodiscard]] bool explains(const Tuning& tuning, double stream_rate) const;

 private:
  struct Peak {
    double rate = 0;
    Instant at{};
  };

  double rate_ = 0;
  double stream_rate_ = 0;
  double fastest_ = 0;
  Peak best_;
  Peak best_stream_;
};

}  // namespace pulld::scheduler
