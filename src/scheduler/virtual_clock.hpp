#pragma once

#include <map>
#include <optional>

namespace pulld::scheduler {

// Fair queueing's virtual time: how much service each unit of weight would have had by now, if all
// members shared by weight. A member stops sharing when the clock reaches its finish.
class VirtualClock {
 public:
  [[nodiscard]] double now() const { return now_; }

  // A member without a finish shares until it leaves.
  void join(double weight, std::optional<double> finish);
  // Takes the same values as join. It does nothing if the member has finished.
  void leave(double weight, std::optional<double> finish);
  void advance(double service);

  // The service that all members together get until the clock reaches `finish`.
  [[nodiscard]] double service_until(double finish) const;

 private:
  double now_ = 0;
  double weight_ = 0;
  std::multimap<double, double> finishes_;  // With their weights.
};

}  // namespace pulld::scheduler
