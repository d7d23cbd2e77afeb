#include "views.hpp"

#include <absl/time/time.h>
#include <fmt/core.h>

#include <algorithm>

#include "pulld/base/text.hpp"
#include "report.hpp"

namespace pulld::ctl {
namespace {

const std::string nothing = "-";
const std::string fetched_ahead = "fetched ahead";

// Whether each pull gets one line with every column.
bool is_wide(const Screen& screen) {
  return !screen.columns || *screen.columns >= 160;
}

std::string elapsed(double seconds) {
  return format_elapsed(from_seconds(seconds));
}

std::string counted(int count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string pod_label(const api::Pod& pod) {
  if (pod.name().empty()) return "<none>";
  return pod.pod_namespace().empty() ? pod.name() : pod.pod_namespace() + "/" + pod.name();
}

std::string pods_label(const api::ActivePull& pull, const Screen& screen) {
  if (pull.pods().empty()) return "<none>";
  if (!screen.columns) {
    std::string all;
    for (const api::Pod& pod : pull.pods()) all += (all.empty() ? "" : ",") + pod_label(pod);
    return all;
  }
  const int others = pull.pods_size() - 1;
  return pod_label(pull.pods(0)) + (others > 0 ? fmt::format(",+{}", others) : "");
}

Cell state_cell(const api::ActivePull& pull) {
  const std::string& state = pull.state();
  if (state == "stalled") return {state, Tone::bad};
  if (state == "backing_off") return {state, Tone::warning};
  return {state, state == "queued" || state == "paused" ? Tone::plain : Tone::good};
}

// `bar` is the bar's length; zero leaves it out.
std::string progress(const api::ActivePull& pull, int bar) {
  if (!pull.has_total_bytes()) {
    return pull.done_bytes() > 0 ? format_bytes(pull.done_bytes()) : nothing;
  }
  const Bytes total = pull.total_bytes();
  const Bytes done = std::max<Bytes>(pull.done_bytes(), 0);
  // Rounded down, so that 100% means that every byte has arrived.
  const double share = done >= total ? 1 : static_cast<double>(done) / static_cast<double>(total);
  const int percent = static_cast<int>(share * 100);
  if (bar == 0) return fmt::format("{}%", percent);
  return fmt::format("[{:-<{}}] {:>3}%", std::string(percent * bar / 100, '#'), bar, percent);
}

std::string size(const api::ActivePull& pull) {
  return pull.has_total_bytes() ? format_bytes(pull.total_bytes()) : nothing;
}

std::string speed(const api::ActivePull& pull) {
  if (pull.bytes_per_second() < 1) return nothing;
  return format_bytes(static_cast<Bytes>(pull.bytes_per_second())) + "/s";
}

std::string time_left(const api::ActivePull& pull) {
  return pull.has_seconds_left() ? elapsed(pull.seconds_left()) : nothing;
}

std::string why(const api::ActivePull& pull) {
  if (!pull.ahead()) return pull.explanation();
  return pull.explanation().empty() ? fetched_ahead : fetched_ahead + ": " + pull.explanation();
}

Cell error_note(const api::AttemptError& error) {
  return {fmt::format("attempt {}: {}", error.attempt(), error.text()), Tone::warning};
}

Lines wide_pulls(const api::StatusResponse& status, const Screen& screen) {
  const int bar = screen.columns ? 20 : 0;
  std::vector<Row> rows;
  for (const api::ActivePull& pull : status.pulls()) {
    Row row{{{std::to_string(pull.id())},
             {pull.image()},
             {pods_label(pull, screen)},
             {pull.priority()},
             state_cell(pull),
             {progress(pull, bar)},
             {size(pull)},
             {speed(pull)},
             {time_left(pull)},
             {elapsed(pull.age_seconds())},
             {why(pull)}}};
    if (pull.has_last_error()) row.notes.push_back(error_note(pull.last_error()));
    rows.push_back(std::move(row));
  }
  return render_table({{"ID"},
                       {.title = "IMAGE", .shrinks = true},
                       {.title = "PODS", .shrinks = true},
                       {"PRIORITY"},
                       {"STATE", 11},
                       {"PROGRESS", screen.columns ? 27U : 0U},
                       {"SIZE", 7},
                       {"SPEED", 9},
                       {"LEFT", 5},
                       {"AGE", 5},
                       {.title = "WHY", .shrinks = true}},
                      rows, screen);
}

// The details that have no column on a narrow screen. The pod's name is shortened first.
Cell details_note(const api::ActivePull& pull, const Screen& screen) {
  std::string facts = ", " + pull.priority();
  if (pull.has_total_bytes()) facts += ", " + size(pull);
  if (pull.ahead()) facts += ", " + fetched_ahead;
  if (!pull.explanation().empty()) facts += ": " + pull.explanation();
  const std::size_t taken = facts.size() + 8;
  const std::size_t room = std::max(screen.columns.value_or(0), taken + 12) - taken;
  return {fit(pods_label(pull, screen), room) + facts,
          pull.state() == "stalled" ? Tone::bad : Tone::faint};
}

Lines narrow_pulls(const api::StatusResponse& status, const Screen& screen) {
  std::vector<Row> rows;
  for (const api::ActivePull& pull : status.pulls()) {
    Row row{{{std::to_string(pull.id())},
             {pull.image()},
             state_cell(pull),
             {progress(pull, 10)},
             {speed(pull)},
             {time_left(pull)}},
            {details_note(pull, screen)}};
    if (pull.has_last_error()) row.notes.push_back(error_note(pull.last_error()));
    rows.push_back(std::move(row));
  }
  return render_table({{"ID"},
                       {.title = "IMAGE", .shrinks = true},
                       {"STATE", 11},
                       {"PROGRESS", 17},
                       {"SPEED", 9},
                       {"LEFT", 5}},
                      rows, screen);
}

std::vector<Cell> notices(const api::StatusResponse& status) {
  const api::Daemon& daemon = status.daemon();
  std::vector<Cell> cells;
  if (daemon.observe_only()) {
    cells.push_back({"Observe-only mode: pulld measures the pulls, and does not steer them."});
  }
  if (!daemon.config_problem().empty()) {
    cells.push_back({"Configuration: " + daemon.config_problem(), Tone::bad});
  }
  if (!daemon.history_problem().empty()) {
    cells.push_back({"The history is not being saved: " + daemon.history_problem(), Tone::warning});
  }
  if (!daemon.runtime_reachable()) {
    cells.push_back({"The runtime is unreachable at " + daemon.runtime_socket(), Tone::bad});
  } else if (!daemon.shows_progress() && !status.pulls().empty()) {
    cells.push_back(
        {"No progress data from the runtime: sizes and speeds are unknown.", Tone::faint});
  }
  if (!daemon.watch_problem().empty()) {
    cells.push_back({"pulld-watch sees no pods: " + daemon.watch_problem(), Tone::warning});
  }
  if (daemon.paused_seconds() > 0) {
    cells.push_back({fmt::format("Admissions are paused for {}; `pullctl resume` ends that.",
                                 elapsed(daemon.paused_seconds())),
                     Tone::warning});
  }
  return cells;
}

Tone result_tone(const std::string& result) {
  if (result == "success") return Tone::good;
  if (result == "handed_over") return Tone::plain;
  const bool stopped = result == "cancelled" || result == "abandoned" || result == "pod_gone" ||
                       result == "shutdown";
  return stopped ? Tone::warning : Tone::bad;
}

Cell wait_note(const api::PodWait& wait) {
  const std::string text =
      fmt::format("{}: {} after {}", pod_label(wait.pod()),
                  wait.continued_in() > 0 ? fmt::format("went on to pull {}", wait.continued_in())
                                          : wait.result(),
                  elapsed(total(wait.waited())));
  return {wait.reason().empty() ? text : text + ": " + wait.reason(), Tone::faint};
}

std::string longest_pod_wait(const api::FinishedPull& pull) {
  if (pull.pods().empty()) return nothing;
  double longest = 0;
  for (const api::PodWait& wait : pull.pods()) longest = std::max(longest, total(wait.waited()));
  return elapsed(longest);
}

// A pipe gets one word, with the zone. A terminal needs the room for the names.
std::string end_time(const api::FinishedPull& pull, const Screen& screen) {
  return absl::FormatTime(screen.columns ? "%b %d %T" : "%FT%T%Ez",
                          absl::FromUnixSeconds(pull.finished_unix_seconds()),
                          absl::LocalTimeZone());
}

std::vector<Cell> history_notes(const api::FinishedPull& pull, const Screen& screen) {
  std::vector<Cell> notes;
  if (pull.ahead()) notes.push_back({fetched_ahead, Tone::faint});
  if (!pull.reason().empty()) notes.push_back({pull.reason(), Tone::warning});
  for (const api::AttemptError& error : pull.errors()) notes.push_back(error_note(error));
  if (pull.outage_fallback()) {
    notes.push_back({"the registry was down, so the image on the node was used", Tone::warning});
  }
  const bool row_says_all = is_wide(screen) && pull.pods_size() == 1 &&
                            pull.pods(0).result() == pull.result() &&
                            pod_label(pull.pods(0).pod()) == pod_label(pull.pod());
  if (row_says_all) return notes;
  for (const api::PodWait& wait : pull.pods()) notes.push_back(wait_note(wait));
  if (pull.pods_left_out() > 0) {
    notes.push_back({"and " + counted(pull.pods_left_out(), "more pod"), Tone::faint});
  }
  return notes;
}

}  // namespace

Lines pulls_view(const api::StatusResponse& status, const Screen& screen) {
  if (status.pulls().empty()) return {};
  return is_wide(screen) ? wide_pulls(status, screen) : narrow_pulls(status, screen);
}

Lines status_view(const api::StatusResponse& status, const Screen& screen,
                  const std::optional<std::string>& pod) {
  std::vector<Cell> cells = notices(status);
  if (status.pulls().empty()) {
    cells.push_back({pod ? *pod + " waits for no pull." : "No pulls are running or waiting."});
  }
  Lines lines;
  for (const Cell& cell : cells) {
    for (std::string& line : render_paragraph(cell, screen)) lines.push_back(std::move(line));
  }
  for (std::string& line : pulls_view(status, screen)) lines.push_back(std::move(line));
  return lines;
}

Lines history_view(const api::HistoryResponse& history, std::int64_t now_unix_seconds,
                   const Screen& screen) {
  if (history.pulls().empty()) return {"No pull has finished yet."};
  std::vector<Column> columns{{"ID"},       {.title = "IMAGE", .shrinks = true},
                              {"RESULT"},   {"QUEUED"},
                              {"DOWNLOAD"}, {"UNPACK"},
                              {"FETCHED"},  {"AGO"}};
  if (is_wide(screen)) {
    columns.insert(
        columns.end(),
        {{"ATTEMPTS"}, {"PRIORITY"}, {.title = "POD", .shrinks = true}, {"WAITED"}, {"ENDED"}});
  }
  std::vector<Row> rows;
  for (const api::FinishedPull& pull : history.pulls()) {
    const std::chrono::seconds ago{now_unix_seconds - pull.finished_unix_seconds()};
    Row row{{{std::to_string(pull.id())},
             {pull.image()},
             {pull.result(), result_tone(pull.result())},
             {elapsed(pull.queued_seconds())},
             {elapsed(pull.download_seconds())},
             {elapsed(pull.unpack_seconds())},
             {format_bytes(pull.downloaded_bytes())},
             {ago.count() < 10 ? fmt::format("{}s", std::max<std::int64_t>(ago.count(), 0))
                               : format_elapsed(ago)},
             {std::to_string(pull.attempts())},
             {pull.priority()},
             {pod_label(pull.pod())},
             {longest_pod_wait(pull)},
             {end_time(pull, screen)}}};
    row.notes = history_notes(pull, screen);
    row.wrap_notes = true;
    rows.push_back(std::move(row));
  }
  return render_table(columns, rows, screen);
}

Lines cancel_view(const api::CancelResponse& cancelled) {
  Lines lines;
  for (const api::CancelledPull& pull : cancelled.pulls()) {
    if (pull.id() == 0) {
      lines.push_back(fmt::format("pre-pull of {}: cancelled", printable(pull.image())));
      continue;
    }
    std::string line =
        fmt::format("pull {} ({}): cancelled for {}", pull.id(), printable(pull.image()),
                    counted(pull.callers_cancelled(), "caller"));
    if (pull.callers_left() > 0) line += ", goes on for " + counted(pull.callers_left(), "other");
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace pulld::ctl
