#include "kept_figures.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "pulld/base/limits.hpp"

namespace pulld::telemetry {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double minute = 60;
constexpr double hour = 60 * minute;
// The ages up to which figures are kept by the second and by the minute. Older ones are by the
// hour.
constexpr double by_second = 5 * minute;
constexpr double by_minute = 24 * hour;
// Enough for limits::report_time on a node that never rests.
constexpr auto most_kept = static_cast<std::ptrdiff_t>(by_second + by_minute / minute +
                                                       to_seconds(limits::report_time) / hour);
// So that a pass over all of them is not due at every new one.
constexpr std::ptrdiff_t spare_intervals = 64;

void add_to(api::WaitTimes& sum, const api::WaitTimes& more) {
  sum.set_queued(sum.queued() + more.queued());
  sum.set_downloading(sum.downloading() + more.downloading());
  sum.set_unpacking(sum.unpacking() + more.unpacking());
  sum.set_retrying(sum.retrying() + more.retrying());
  sum.set_downloading_or_unpacking(sum.downloading_or_unpacking() +
                                   more.downloading_or_unpacking());
}

void add_to(api::Survived& sum, const api::Survived& more) {
  sum.set_count(sum.count() + more.count());
  sum.set_survived(sum.survived() + more.survived());
}

void add_to(api::Measured& sum, const api::Measured& more) {
  sum.set_count(sum.count() + more.count());
  sum.set_bytes(sum.bytes() + more.bytes());
  sum.set_unmeasured(sum.unmeasured() + more.unmeasured());
}

void add_to(api::Figures& sum, const api::Figures& more) {
  sum.set_calls_served(sum.calls_served() + more.calls_served());
  sum.set_calls_failed(sum.calls_failed() + more.calls_failed());
  sum.set_calls_cancelled(sum.calls_cancelled() + more.calls_cancelled());
  sum.set_calls_refused(sum.calls_refused() + more.calls_refused());
  sum.set_longest_wait_seconds(std::max(sum.longest_wait_seconds(), more.longest_wait_seconds()));
  if (more.has_waited()) add_to(*sum.mutable_waited(), more.waited());
  if (more.has_stalls()) add_to(*sum.mutable_stalls(), more.stalls());
  if (more.has_retries()) add_to(*sum.mutable_retries(), more.retries());
  if (more.has_downloaded()) add_to(*sum.mutable_downloaded(), more.downloaded());
  if (more.has_merged()) add_to(*sum.mutable_merged(), more.merged());
  if (more.has_cancelled()) add_to(*sum.mutable_cancelled(), more.cancelled());
  if (more.has_paused()) add_to(*sum.mutable_paused(), more.paused());
}

// Adds the interval to the last one of its mode if both lie in the same second, minute or hour.
// After a switch, the calls of the two modes end in any order.
void append(std::vector<stored::Interval>& intervals, const stored::Interval& next, double grain) {
  for (auto last = intervals.rbegin(); last != intervals.rend(); ++last) {
    if (std::floor(last->from() / grain) != std::floor(next.to() / grain)) break;
    if (last->observe_only() != next.observe_only()) continue;
    last->set_from(std::min(last->from(), next.from()));
    last->set_to(std::max(last->to(), next.to()));
    return add_to(*last->mutable_figures(), next.figures());
  }
  intervals.push_back(next);
}

}  // namespace

void KeptFigures::add(const stored::Entry& entry) {
  if (entry.figures_known_from() > 0) known_from_ = entry.figures_known_from();
  if (entry.has_run()) add(entry.run());
  if (entry.has_interval()) add(entry.interval());
}

void KeptFigures::add(const stored::Run& run) {
  if (!runs_.empty() && runs_.back().from() == run.from()) runs_.pop_back();
  if (runs_.size() == limits::report_runs) make_room_for_runs();
  runs_.push_back(run);
}

void KeptFigures::add(const stored::Interval& interval) {
  if (std::ssize(intervals_) == most_kept + spare_intervals) make_room_for_intervals(interval.to());
  append(intervals_, interval, 1);
}

void KeptFigures::make_room_for_intervals(double now) {
  for (const stored::Interval& interval : std::exchange(intervals_, {})) {
    const double age = now - interval.to();
    append(intervals_, interval, age < by_second ? 1 : age < by_minute ? minute : hour);
  }
  if (std::ssize(intervals_) <= most_kept) return;
  intervals_.erase(intervals_.begin(), intervals_.end() - most_kept);
  forget_before(intervals_.front().from());
}

// The shortest break between two runs is forgotten, so that a pulld that keeps restarting does not
// push out the time before.
void KeptFigures::make_room_for_runs() {
  auto best = runs_.end();
  double shortest = infinity;
  for (auto run = runs_.begin() + 1; run != runs_.end(); ++run) {
    const stored::Run& before = *(run - 1);
    const double gap = run->from() - before.to();
    if (run->observe_only() == before.observe_only() && gap >= 0 && gap < shortest) {
      shortest = gap;
      best = run;
    }
  }
  if (best != runs_.end()) {
    (best - 1)->set_to(best->to());
    runs_.erase(best);
  } else {
    runs_.erase(runs_.begin());
    forget_before(runs_.front().from());
  }
}

// The report must not claim a time whose figures are gone, nor have figures from outside its time.
void KeptFigures::forget_before(double time) {
  const auto is_later = [time](const auto& span) { return span.to() >= time; };
  intervals_.erase(intervals_.begin(), std::ranges::find_if(intervals_, is_later));
  runs_.erase(runs_.begin(), std::ranges::find_if(runs_, is_later));
  known_from_ = time;
}

void KeptFigures::save(const std::function<void(const stored::Entry&)>& write) const {
  stored::Entry entry;
  entry.set_figures_known_from(known_from_);
  write(entry);
  entry.Clear();
  for (const stored::Run& run : runs_) {
    *entry.mutable_run() = run;
    write(entry);
  }
  entry.Clear();
  for (const stored::Interval& interval : intervals_) {
    *entry.mutable_interval() = interval;
    write(entry);
  }
}

api::ReportResponse KeptFigures::report(const api::Period& period) const {
  double since = period.has_since() ? period.since() : -infinity;
  double until = period.has_until() ? period.until() : infinity;
  const auto take_in = [&since, &until](const stored::Interval& interval) {
    if (interval.to() < since || interval.from() > until) return false;
    since = std::min(since, interval.from());
    until = std::max(until, interval.to());
    return true;
  };
  // The period grows to whole intervals first, and may then reach one of the other mode.
  for (const stored::Interval& interval : intervals_) take_in(interval);
  std::map<bool, api::ModeReport, std::greater<>> modes;
  for (const stored::Interval& interval : intervals_) {
    if (!take_in(interval)) continue;
    add_to(*modes[interval.observe_only()].mutable_figures(), interval.figures());
  }

  api::ReportResponse response;
  for (const stored::Run& run : runs_) {
    const double from = std::max({run.from(), since, known_from_});
    const double to = std::min(run.to(), until);
    if (from > to) continue;
    api::ModeReport& mode = modes[run.observe_only()];
    mode.set_seconds(mode.seconds() + to - from);
    api::Period& covered = *response.mutable_covered();
    covered.set_since(covered.has_since() ? std::min(covered.since(), from) : from);
    covered.set_until(std::max(covered.until(), to));
  }
  for (auto& [observe_only, mode] : modes) {
    mode.set_observe_only(observe_only);
    *response.add_modes() = std::move(mode);
  }
  return response;
}

}  // namespace pulld::telemetry
