#include "history_store.hpp"

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "pulld/base/limits.hpp"
#include "pulld/base/text.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::telemetry {
namespace {

constexpr Duration flush_time = std::chrono::seconds{1};
constexpr Duration retry_pause = std::chrono::seconds{10};

}  // namespace

void HistoryStore::Contents::add(const stored::Entry& entry) {
  pulls.add(entry);
  figures.add(entry);
  last_pull_id = std::max(last_pull_id, entry.last_pull_id());
}

void HistoryStore::Contents::save(const std::function<void(const stored::Entry&)>& write) const {
  pulls.save(write);
  figures.save(write);
  // At the end, where the next start looks for it.
  stored::Entry last;
  last.set_last_pull_id(last_pull_id);
  write(last);
}

HistoryStore::HistoryStore(const std::optional<std::string>& state_directory, double now)
    : file_{state_directory ? std::optional{HistoryFile{*state_directory}} : std::nullopt},
      last_pull_id_{file_ ? file_->last_pull_id() : 0},
      loading_{file_.has_value()} {
  run_.set_from(now);
  if (file_) writer_ = std::thread{[this] { keep_file(); }};
}

HistoryStore::~HistoryStore() {
  if (!file_) return;
  {
    const Lock lock{mutex_};
    ending_ = true;
  }
  changed_.notify_all();
  writer_.join();
}

void HistoryStore::set_observe_only(double now, bool observe_only) {
  if (std::exchange(mode_known_, true)) {
    if (observe_only == run_.observe_only()) return;
    add(now, stored::Entry{});
    run_.set_from(now);
  }
  run_.set_observe_only(observe_only);
  add(now, stored::Entry{});
}

void HistoryStore::note_pull_id(double now, std::uint64_t id) {
  if (id <= last_pull_id_) return;
  last_pull_id_ = id;
  add(now, stored::Entry{});
}

void HistoryStore::add(double now, api::FinishedPull pull) {
  last_pull_id_ = std::max(last_pull_id_, pull.id());
  pull.set_finished_unix_seconds(static_cast<std::int64_t>(now));
  stored::Entry entry;
  *entry.mutable_pull() = std::move(pull);
  add(now, std::move(entry));
}

void HistoryStore::add(double now, const api::Figures& figures, bool observe_only) {
  stored::Entry entry;
  stored::Interval& interval = *entry.mutable_interval();
  interval.set_from(now);
  interval.set_to(now);
  interval.set_observe_only(observe_only);
  *interval.mutable_figures() = figures;
  add(now, std::move(entry));
}

// Every entry says how long pulld has run and how far it has counted, as any may be the last.
void HistoryStore::add(double now, stored::Entry entry) {
  // The clock has been set back.
  if (now < run_.to()) run_.set_from(std::min(now, run_.from()));
  run_.set_to(now);
  *entry.mutable_run() = run_;
  entry.set_last_pull_id(last_pull_id_);
  const Lock lock{mutex_};
  contents_.add(entry);
  if (!file_) return;
  if (!must_replace_) append_frame(backlog_, entry);
  if (backlog_.size() > limits::history_backlog_bytes) {
    must_replace_ = true;
    backlog_.clear();
  }
  changed_.notify_all();
}

void HistoryStore::stop_saving(double now) {
  if (!file_) return;
  add(now, stored::Entry{});
  Lock lock{mutex_};
  if (!saving_) return;
  flush_wanted_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, flush_time, [this] { return !flush_wanted_; });
  saving_ = false;
}

void HistoryStore::keep_file() {
  load();
  Lock lock{mutex_};
  for (;;) {
    changed_.wait(lock, [this] {
      return ending_ || (saving_ && (flush_wanted_ || must_replace_ || !backlog_.empty()));
    });
    if (ending_) return;
    const bool flushes = flush_wanted_;
    write_pending(lock);
    if (flushes) flush_wanted_ = false;
    changed_.notify_all();
    if (!problem_.empty()) {
      changed_.wait_for(lock, retry_pause, [this] { return ending_ || flush_wanted_; });
    }
  }
}

void HistoryStore::load() {
  Contents loaded;
  const auto add_to_loaded = [&loaded](const stored::Entry& entry) { loaded.add(entry); };
  std::size_t damaged = 0;
  try {
    damaged = read_frames(file_->read(), add_to_loaded);
  } catch (const std::system_error& error) {
    log::warning("cannot read the history", {{"error", error.what()}});
  }
  if (damaged > 0) {
    log::warning("part of the history is damaged, and is left out",
                 {{"file", file_->path()}, {"bytes", damaged}});
  }
  {
    const Lock lock{mutex_};
    contents_.save(add_to_loaded);
    contents_ = std::move(loaded);
    must_replace_ |= damaged > 0;
    loading_ = false;
  }
  ::malloc_trim(0);
}

void HistoryStore::write_pending(Lock& lock) {
  std::string frames = std::exchange(backlog_, {});
  std::optional<Contents> whole;
  if (std::exchange(must_replace_, false)) whole = contents_;
  const bool replaces = whole.has_value();
  lock.unlock();

  bool is_full = false;
  std::string problem;
  try {
    if (whole) {
      frames.clear();
      whole->save([&frames](const stored::Entry& entry) { append_frame(frames, entry); });
      file_->replace(frames);
    } else if (file_->has_room_for(frames.size())) {
      file_->append(frames);
    } else {
      is_full = true;
    }
  } catch (const std::system_error& error) {
    problem = printable(error.what());
  }
  whole.reset();
  if (replaces) std::string{}.swap(frames);

  lock.lock();
  if (is_full) {
    must_replace_ = true;
    return write_pending(lock);
  }
  if (problem != problem_) {
    if (problem.empty()) log::info("the history is saved again");
    if (!problem.empty()) log::warning("cannot save the history", {{"error", problem}});
    problem_ = std::move(problem);
  }
  must_replace_ |= replaces && !problem_.empty();
  backlog_.insert(0, frames);
}

api::HistoryState HistoryStore::state() const {
  const Lock lock{mutex_};
  api::HistoryState state;
  state.set_loading(loading_);
  state.set_problem(problem_);
  return state;
}

api::HistoryResponse HistoryStore::find(const api::HistoryRequest& request) const {
  // First, as the loading may end in between.
  const api::HistoryState before = state();
  const Lock lock{mutex_};
  api::HistoryResponse response = contents_.pulls.find(request);
  *response.mutable_state() = before;
  return response;
}

api::ReportResponse HistoryStore::report(double now, const api::Period& period) {
  add(now, stored::Entry{});
  const api::HistoryState before = state();
  const Lock lock{mutex_};
  api::ReportResponse response = contents_.figures.report(period);
  *response.mutable_state() = before;
  return response;
}

}  // namespace pulld::telemetry
