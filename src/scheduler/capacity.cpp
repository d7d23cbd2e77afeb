#include "capacity.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pulld::scheduler {
namespace {

// Streams come in whole numbers, so a wish for a little more than one must not let in another pull.
constexpr double part_of_a_stream = 0.4;

template <class Iterator>
Duration total_length(Iterator first, Iterator last) {
  return std::accumulate(first, last, Duration{},
                         [](Duration sum, const Sample& sample) { return sum + sample.length; });
}

}  // namespace

void Capacity::add(const Tuning& tuning, const Sample& sample) {
  if (!std::isnormal(sample.rate) || !std::isnormal(sample.streams)) return;
  if (!samples_.empty() && samples_.back().borrowed) samples_.clear();
  const double tolerated = sample.rough ? tuning.rough_shortfall : tuning.shortfall;
  shortfalls_ = sample.rate < tolerated * expected(sample.streams) ? shortfalls_ + 1 : 0;
  samples_.push_back(sample);
  ++samples_seen_;
  const auto short_from =
      samples_.end() - static_cast<long>(std::min(shortfalls_, samples_.size()));
  if (on_drop_ == OnDrop::forget && shortfalls_ >= 2 &&
      total_length(short_from, samples_.end()) >= tuning.drop_after) {
    samples_.erase(samples_.begin(), short_from);
    shortfalls_ = 0;
  }
  while (std::ssize(samples_) > tuning.fewest_samples &&
         total_length(samples_.begin(), samples_.end()) > tuning.sample_memory) {
    samples_.pop_front();
  }
  summarise(tuning);
}

void Capacity::summarise(const Tuning& tuning) {
  rate_ = stream_rate_ = widest_full_ = most_pulls_ = 0;
  for (const Sample& sample : samples_) {
    rate_ = std::max(rate_, sample.rate);
    stream_rate_ = std::max(stream_rate_, sample.rate / sample.streams);
  }
  const double uncapped = std::max(stream_rate_, tuning.lowest_stream_cap);
  Duration capped_for{};
  double full_bytes = 0;
  double full_seconds = 0;
  saturated_ = false;
  most_registries_ = 0;
  for (const Sample& sample : samples_) {
    const double each = sample.rate / sample.streams;
    if (sample.rate >= tuning.near_capacity * rate_) {
      full_bytes += sample.rate * to_seconds(sample.length);
      full_seconds += to_seconds(sample.length);
      widest_full_ = std::max(widest_full_, sample.streams);
      most_pulls_ = std::max(most_pulls_, sample.pulls);
      most_registries_ = std::max(most_registries_, sample.registries);
      saturated_ |=
          each < uncapped * (sample.rough ? tuning.rough_saturation : tuning.near_capacity);
    } else if (!sample.rough && each >= tuning.near_stream_rate * stream_rate_) {
      capped_for += sample.length;
    }
  }
  usual_rate_ = full_bytes / full_seconds;
  // One short sample may be a hiccup, and a false cap would keep the window wide for a minute.
  capped_ = capped_for >= tuning.capped_after;
}

double Capacity::expected(double streams) const {
  return std::min(rate_, streams * stream_rate_);
}

bool Capacity::may_widen(const Tuning& tuning, Offer offer) const {
  const bool tried_all = most_pulls_ >= tuning.tried_enough * offer.pulls ||
                         widest_full_ >= tuning.near_capacity * offer.streams;
  return !saturated_ && (capped_ || !tried_all);
}

double Capacity::streams_wanted(const Tuning& tuning, Offer offer) const {
  const double knee = rate_ / stream_rate_;
  if (may_widen(tuning, offer)) {
    return knee *
           (stream_rate_ < tuning.crawl_rate ? tuning.slow_widening : tuning.experiment_factor);
  }
  if (!capped_)
    return std::min(std::max(0.1, knee / tuning.experiment_factor - part_of_a_stream),
                    rate_ / tuning.lowest_stream_cap);
  return tuning.noise * knee - part_of_a_stream;
}

}  // namespace pulld::scheduler
