#include "staging.hpp"

#include <algorithm>
#include <utility>

namespace pulld::scheduler {

void Staging::start() {
  const Bytes high_water = high_water_;
  *this = {};
  high_water_ = high_water;
}

Staging::Change Staging::update(const Tuning& tuning, const Staged& staged, Duration elapsed,
                                Duration silence) {
  const Staged before = std::exchange(seen_, staged);
  Change change{.gained =
                    std::max<Bytes>(0, staged.bytes - std::max(before.bytes, staged.inherited))};
  change.active = change.gained > 0 || staged.unpacking;
  if (change.gained > 0 && before.bytes > 0) receiving_for_ += silence;
  // A later attempt skips the layers that were unpacked, and may never pass the high-water mark.
  const bool outlived_stall = change.gained > 0 && before.bytes > 0 && silence >= tuning.silence;
  change.progressed = staged.bytes > high_water_ || outlived_stall;
  high_water_ = std::max(high_water_, staged.bytes);

  if (staged.streams == 0 || before.streams == 0) {
    window_ = {};
    window_bytes_ = 0;
    if (staged.streams == 0) rate_.reset();
    sustained_rate_ = 0;
    return change;
  }
  window_ += elapsed;
  window_bytes_ += change.gained;
  if (window_ >= tuning.rate_window) {
    const double rate = static_cast<double>(std::exchange(window_bytes_, 0)) /
                        to_seconds(std::exchange(window_, {}));
    sustained_rate_ = std::min(rate, std::exchange(rate_, rate).value_or(0));
  }
  return change;
}

void StagedTraffic::update(const Tuning& tuning, Instant now, double rate, int streams) {
  rate_ = rate;
  fastest_ = std::max(fastest_, rate);
  stream_rate_ = rate / std::max(1, streams);
  const bool is_shared = explains(tuning, stream_rate_);
  for (const auto& [peak, value] : {std::pair{&best_, rate_}, {&best_stream_, stream_rate_}}) {
    if (is_shared) peak->at = now;
    if (value > peak->rate || now - peak->at > tuning.sample_memory) *peak = {value, now};
  }
}

bool StagedTraffic::explains(const Tuning& tuning, double stream_rate) const {
  return rate_ >= tuning.rough_room * best_.rate &&
         stream_rate_ < tuning.crowded_stream * best_stream_.rate &&
         stream_rate * tuning.lag_factor >= stream_rate_;
}

}  // namespace pulld::scheduler
