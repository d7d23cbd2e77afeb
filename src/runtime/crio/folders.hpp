#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "pulld/scheduler/inputs.hpp"

struct inotify_event;

namespace boost::asio {
class io_context;
}

namespace pulld::runtime {

// Watches the folders in which CRI-O stages each pull's blobs. It opens none of their files.
// A blob is being downloaded until its file is first closed, and is being unpacked while the file
// is open again.
class StagingFolders {
 public:
  struct Listener {
    std::function<void(const std::string& folder)> appeared;
    std::function<void(const std::string& folder, Bytes staged)> vanished;
    std::function<void()> lost_track;  // Events were dropped.
    std::function<void()> changed;     // After some of the above, outside any call to this class.
  };

  StagingFolders(boost::asio::io_context& io, Listener listener);
  StagingFolders(const StagingFolders&) = delete;
  StagingFolders& operator=(const StagingFolders&) = delete;
  ~StagingFolders();

  // Follows the folders that appear in `parent` from now on. It may be called again, as another
  // file system may be mounted there. Throws std::system_error.
  void watch(const std::string& parent);
  void stop();
  // Follows a folder that was there before watch(). False if it is another user's.
  bool follow(const std::string& name);
  // Tells the listener all that has happened up to now.
  void catch_up();

  [[nodiscard]] bool exists(const std::string& folder) const { return folders_.contains(folder); }
  // Empty if the folder is gone, or cannot be watched.
  [[nodiscard]] std::optional<scheduler::Staged> measure(const std::string& folder);

 private:
  enum class State { downloading, downloaded, unpacking, unpacked };

  struct Blob {
    State state = State::downloading;
    Bytes size = 0;
  };

  struct Folder {
    int watch = -1;
    std::map<std::string, Blob, std::less<>> blobs;
  };

  struct Waiter;

  void await_events();
  void handle(const inotify_event& event, const std::string& name);
  void update_size(const std::string& folder, const std::string& name, Blob& blob) const;

  boost::asio::io_context& io_;
  Listener listener_;
  std::shared_ptr<Waiter> waiter_;  // Owns the inotify instance.
  std::string parent_;
  int parent_watch_ = -1;
  std::map<std::string, Folder> folders_;
};

}  // namespace pulld::runtime
