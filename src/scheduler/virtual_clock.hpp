#pragma once

#include <map>

namespace pulld::scheduler {

// Fair queueing's virtual time: how much service each unit of weight would have had by now, if all
// members shared by weight.
class VirtualClock {
 public:
  [[nodiscard]] double now() const { return now_; }

  // Adds to the members' weight from this virtual time on.
  void change(double at, double weight);
  void advance(double service);

 private:
  double now_ = 0;
  double weight_ = 0;
  std::map<double, double> changes_;  // Of the weight, by virtual time.
};

}  // namespace pulld::scheduler
