#pragma once

#include <functional>
#include <map>
#include <utility>

#include "simulation/model/scenario.hpp"

namespace pulld::simulation {

// The simulated clock, and what is due on it. Tasks of the same time run in the order of adding.
class Agenda {
 public:
  [[nodiscard]] double now() const { return now_; }
  [[nodiscard]] double next() const {
    if (tasks_.empty()) return never;
    return tasks_.begin()->first;
  }

  void at(double time, std::function<void()> task) { tasks_.emplace(time, std::move(task)); }
  void after(double seconds, std::function<void()> task) { at(now_ + seconds, std::move(task)); }
  void advance_to(double time) { now_ = time; }
  void run_next() { tasks_.extract(tasks_.begin()).mapped()(); }

 private:
  double now_ = 0;
  std::multimap<double, std::function<void()>> tasks_;
};

}  // namespace pulld::simulation
