#include "report.hpp"

#include <absl/time/time.h>
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "pulld/base/text.hpp"

namespace pulld::ctl {
namespace {

const std::string unknown = "unknown";

using Figures = const api::Figures&;

std::string elapsed(double seconds) {
  return format_elapsed(from_seconds(seconds));
}

std::string bytes_text(const api::Measured& measured, std::string_view noun) {
  if (measured.count() == 0) return format_bytes(measured.bytes());
  const auto bytes = known_bytes(measured);
  const std::string amount =
      bytes ? (measured.unmeasured() > 0 ? ">= " : "") + format_bytes(*bytes) : unknown;
  return fmt::format("{} ({} {}{})", amount, measured.count(), noun,
                     measured.count() == 1 ? "" : "s");
}

// A sum that lacks some of its terms is no upper bound.
std::string merged_text(Figures all) {
  api::Measured merged = all.merged();
  if (merged.unmeasured() > 0) merged.set_unmeasured(merged.count());
  return bytes_text(merged, "call");
}

std::string longest_wait_text(Figures all) {
  if (!mean_wait(all)) return "-";
  return (longest_wait_is_partial(all) ? ">= " : "") + elapsed(all.longest_wait_seconds());
}

std::string survived_text(const api::Survived& trouble) {
  return fmt::format("{} of {}", trouble.survived(), trouble.count());
}

bool in_any_mode(const api::ReportResponse& report, const std::function<bool(Figures)>& holds) {
  return std::ranges::any_of(report.modes(), holds, &api::ModeReport::figures);
}

std::vector<Row> rows_of(const api::ReportResponse& report) {
  std::vector<Row> rows{{{{"Measured for"}}}};
  for (const auto& mode : report.modes()) rows.back().cells.push_back({elapsed(mode.seconds())});
  const auto add = [&](const char* title, const std::function<std::string(Figures)>& text) {
    rows.push_back({{{title}}});
    for (const auto& mode : report.modes()) rows.back().cells.push_back({text(mode.figures())});
  };
  const auto split = [](Figures all, double part) {
    return is_split(all.waited()) ? elapsed(part) : unknown;
  };

  add("Calls served", [](Figures all) { return std::to_string(all.calls_served()); });
  add("Calls failed", [](Figures all) { return std::to_string(all.calls_failed()); });
  add("Calls cancelled", [](Figures all) { return std::to_string(all.calls_cancelled()); });
  add("Calls refused", [](Figures all) { return std::to_string(all.calls_refused()); });
  add("Pods waited", [](Figures all) { return elapsed(total(all.waited())); });
  add("  queued", [](Figures all) { return elapsed(all.waited().queued()); });
  add("  downloading", [&](Figures all) { return split(all, all.waited().downloading()); });
  add("  unpacking", [&](Figures all) { return split(all, all.waited().unpacking()); });
  if (in_any_mode(report,
                  [](Figures all) { return all.waited().downloading_or_unpacking() > 0; })) {
    add("  downloading or unpacking",
        [](Figures all) { return elapsed(all.waited().downloading_or_unpacking()); });
  }
  add("  retrying", [](Figures all) { return elapsed(all.waited().retrying()); });
  add("Mean wait", [](Figures all) { return mean_wait(all) ? elapsed(*mean_wait(all)) : "-"; });
  add("Longest wait", longest_wait_text);
  add("Stalls survived",
      [](Figures all) { return shows_stalls(all) ? survived_text(all.stalls()) : unknown; });
  add("Retries survived", [](Figures all) { return survived_text(all.retries()); });
  add("Downloaded", [](Figures all) { return bytes_text(all.downloaded(), "pull"); });
  add("Saved by merging, at most", merged_text);
  add("Saved by cancelling", [](Figures all) { return bytes_text(all.cancelled(), "pull"); });
  add("Lost by pausing, at least", [](Figures all) { return bytes_text(all.paused(), "pull"); });
  return rows;
}

std::vector<std::string> remarks_on(const api::ReportResponse& report) {
  std::vector<std::string> remarks;
  double unrecorded = report.covered().until() - report.covered().since();
  for (const api::ModeReport& mode : report.modes()) unrecorded -= mode.seconds();
  if (unrecorded >= 1) {
    remarks.push_back("For " + elapsed(unrecorded) +
                      " of this time pulld has no record of running.");
  }
  if (report.waiting_calls() > 0) {
    remarks.push_back(
        fmt::format("Calls that still wait, and are not counted yet: {}.", report.waiting_calls()));
  }
  if (in_any_mode(report, [](Figures all) { return all.merged().count() > 0; })) {
    remarks.emplace_back(
        "Merging counts a pull's bytes once for each further call that it served. The runtime "
        "alone also shares layers, so the real saving is smaller, and may be none.");
  }
  if (in_any_mode(report, [](Figures all) { return all.downloaded().unmeasured() > 0; })) {
    remarks.emplace_back(
        "The runtime showed no progress for some pulls, so their bytes, stalls and time of "
        "unpacking are unknown.");
  }
  return remarks;
}

}  // namespace

double total(const api::WaitTimes& waited) {
  return waited.queued() + waited.downloading() + waited.unpacking() + waited.retrying() +
         waited.downloading_or_unpacking();
}

bool is_split(const api::WaitTimes& waited) {
  return waited.downloading_or_unpacking() == 0 || waited.downloading() + waited.unpacking() > 0;
}

std::optional<double> mean_wait(const api::Figures& figures) {
  const auto calls = figures.calls_served() + figures.calls_failed() + figures.calls_cancelled();
  if (calls == 0) return std::nullopt;
  return total(figures.waited()) / static_cast<double>(calls);
}

bool longest_wait_is_partial(const api::Figures& figures) {
  constexpr double rounding = 1e-6;
  return mean_wait(figures).value_or(0) > figures.longest_wait_seconds() + rounding;
}

std::optional<std::int64_t> known_bytes(const api::Measured& measured) {
  if (measured.count() > 0 && measured.unmeasured() == measured.count()) return std::nullopt;
  return measured.bytes();
}

bool shows_stalls(const api::Figures& figures) {
  return known_bytes(figures.downloaded()).has_value();
}

std::string local_time(double unix_seconds) {
  const absl::Time time = absl::UnixEpoch() + absl::Seconds(unix_seconds);
  return absl::FormatTime("%F %T %Ez", time, absl::LocalTimeZone());
}

Lines report_view(const api::ReportResponse& report, const Screen& screen) {
  if (!report.has_covered()) return {"pulld has no record of that time."};
  Lines lines = render_paragraph({fmt::format("From {} to {}", local_time(report.covered().since()),
                                              local_time(report.covered().until()))},
                                 screen);
  const auto add_block = [&lines](const Lines& block) {
    lines.emplace_back();
    lines.insert(lines.end(), block.begin(), block.end());
  };
  std::vector<Column> columns{{"MODE"}};
  for (const api::ModeReport& mode : report.modes()) {
    columns.push_back({.title = mode.observe_only() ? "observe" : "schedule", .shrinks = true});
  }
  add_block(render_table(columns, rows_of(report), screen));
  for (const std::string& remark : remarks_on(report)) {
    add_block(render_paragraph({remark, Tone::faint}, screen));
  }
  return lines;
}

}  // namespace pulld::ctl
