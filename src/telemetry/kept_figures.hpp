#pragma once

#include <functional>
#include <vector>

#include "proto/history.pb.h"

namespace pulld::telemetry {

namespace api = admin::v1;
namespace stored = history::v1;

// The report's figures over time, and when pulld ran. They are kept apart from the pulls, so that
// no flood can make them incomplete. To make room, older figures are summed over longer intervals.
class KeptFigures {
 public:
  void add(const stored::Entry& entry);
  // Gives entries from which add() makes the same again.
  void save(const std::function<void(const stored::Entry&)>& write) const;

  // The period is widened to whole intervals, and narrowed to the time that pulld knows of.
  [[nodiscard]] api::ReportResponse report(const api::Period& period) const;

 private:
  void add(const stored::Run& run);
  void add(const stored::Interval& interval);
  void make_room_for_intervals(double now);
  void make_room_for_runs();
  void forget_before(double time);

  std::vector<stored::Run> runs_;  // Oldest first, as are the intervals.
  std::vector<stored::Interval> intervals_;
  double known_from_ = 0;
};

}  // namespace pulld::telemetry
