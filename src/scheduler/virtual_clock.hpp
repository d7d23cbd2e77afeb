#pragma once

#include <limits>
#include <map>

namespace pulld::scheduler {

// Fair queueing's virtual time: how much service each unit of weight would have had by now, if all
// members shared by weight.
class VirtualClock {
 public:
  static constexpr double for_ever = std::numeric_limits<double>::infinity();

  [[nodiscard]] double now() const { return now_; }

  // A member shares between these virtual times. A negative weight takes back what is left of it.
  void share(double from, double until, double weight);
  void advance(double service);

 private:
  void change(double at, double weight);

  double now_ = 0;
  double weight_ = 0;
  std::map<double, double> changes_;  // Of the weight, by virtual time.
};

}  // namespace pulld::scheduler
