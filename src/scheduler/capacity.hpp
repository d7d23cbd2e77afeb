#pragma once

#include <deque>

#include "meter.hpp"

namespace pulld::scheduler {

// Models a path as min(rate, streams * stream_rate), and says how many streams to put on it.
// Both figures are the best seen lately, so each is only a lower bound until a sample on the far
// side of the knee confirms it. Until then streams_wanted() asks for that experiment.
class Capacity {
 public:
  // A path that may be the slow part of a mix keeps its best figures until they expire.
  enum class OnDrop { forget, remember };
  Capacity() = default;
  explicit Capacity(OnDrop on_drop) : on_drop_{on_drop} {}

  void add(const Tuning& tuning, const Sample& sample);

  [[nodiscard]] bool known() const { return rate_ > 0; }
  [[nodiscard]] int samples_seen() const { return samples_seen_; }
  [[nodiscard]] const Sample& latest() const { return samples_.back(); }
  [[nodiscard]] double rate() const { return rate_; }
  // The mean of the samples that came near rate().
  [[nodiscard]] double usual_rate() const { return usual_rate_; }
  [[nodiscard]] double stream_rate() const { return stream_rate_; }
  [[nodiscard]] int most_registries() const { return most_registries_; }
  [[nodiscard]] bool saturated() const { return saturated_; }
  [[nodiscard]] bool capped() const { return capped_; }
  [[nodiscard]] double expected(double streams) const;

  // The widest experiment that is possible now.
  struct Offer {
    int pulls;
    int streams;
  };
  // Requires known().
  [[nodiscard]] double streams_wanted(const Tuning& tuning, Offer offer) const;

 private:
  // Whether more streams might carry more, and that has yet to be tried.
  [[nodiscard]] bool may_widen(const Tuning& tuning, Offer offer) const;
  void summarise(const Tuning& tuning);

  OnDrop on_drop_ = OnDrop::forget;
  std::deque<Sample> samples_;
  std::size_t shortfalls_ = 0;  // The newest samples that fell well short of the model.
  int samples_seen_ = 0;
  double rate_ = 0;
  double usual_rate_ = 0;
  double stream_rate_ = 0;
  double widest_full_ = 0;   // The most streams in a sample that reached about rate_.
  double most_pulls_ = 0;    // Likewise.
  int most_registries_ = 0;  // Likewise.
  bool saturated_ = false;   // More streams were seen to carry less each.
  bool capped_ = false;      // Fewer streams were seen to carry less.
};

}  // namespace pulld::scheduler
