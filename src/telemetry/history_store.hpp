#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "history_file.hpp"
#include "kept_figures.hpp"
#include "kept_pulls.hpp"

namespace pulld::telemetry {

// What `pullctl history` and `pullctl report` answer from. It is all in memory, and a thread of
// its own reads and writes the copy on disk, so that no caller waits for that. Times are in
// seconds since 1970.
class HistoryStore {
 public:
  HistoryStore(const std::optional<std::string>& state_directory, double now);
  HistoryStore(const HistoryStore&) = delete;
  HistoryStore& operator=(const HistoryStore&) = delete;
  ~HistoryStore();

  void set_observe_only(double now, bool observe_only);
  // Keeps a later process from using the id again, even if this one crashes before the pull ends.
  void note_pull_id(double now, std::uint64_t id);
  void add(double now, api::FinishedPull pull);
  void add(double now, const api::Figures& figures, bool observe_only);

  // Waits up to a second for what is pending to be written.
  void stop_saving(double now);

  [[nodiscard]] std::uint64_t last_pull_id() const { return last_pull_id_; }
  [[nodiscard]] api::HistoryState state() const;
  [[nodiscard]] api::HistoryResponse find(const api::HistoryRequest& request) const;
  [[nodiscard]] api::ReportResponse report(double now, const api::Period& period);

 private:
  struct Contents {
    KeptPulls pulls;
    KeptFigures figures;
    std::uint64_t last_pull_id = 0;

    void add(const stored::Entry& entry);
    void save(const std::function<void(const stored::Entry&)>& write) const;
  };
  using Lock = std::unique_lock<std::mutex>;

  void add(double now, stored::Entry entry);

  // These run on the writer's thread.
  void keep_file();
  void load();
  void write_pending(Lock& lock);

  const std::optional<HistoryFile> file_;
  // These three are the caller's thread's.
  std::uint64_t last_pull_id_;
  stored::Run run_;
  bool mode_known_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Contents contents_;
  std::string backlog_;  // The frames that the file lacks, unless it must be replaced.
  bool must_replace_ = false;
  bool loading_;
  bool saving_ = true;
  bool flush_wanted_ = false;
  bool ending_ = false;
  std::string problem_;
  std::thread writer_;
};

}  // namespace pulld::telemetry
