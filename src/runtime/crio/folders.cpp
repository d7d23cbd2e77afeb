#include "folders.hpp"

#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <utility>

namespace pulld::runtime {
namespace {

constexpr std::string_view folder_prefix = "container_images_storage";

int checked(int result, const std::string& what) {
  if (result < 0) throw std::system_error{errno, std::generic_category(), what};
  return result;
}

}  // namespace

struct StagingFolders::Waiter {
  explicit Waiter(boost::asio::io_context& io)
      : events{io, checked(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC), "inotify")} {}

  boost::asio::posix::stream_descriptor events;
};

StagingFolders::StagingFolders(boost::asio::io_context& io, Listener listener)
    : io_{io}, listener_{std::move(listener)} {}

StagingFolders::~StagingFolders() = default;

void StagingFolders::watch(const std::string& parent) {
  if (!waiter_) {
    waiter_ = std::make_shared<Waiter>(io_);
    await_events();
  }
  const int watch = checked(::inotify_add_watch(waiter_->events.native_handle(), parent.c_str(),
                                                IN_CREATE | IN_DELETE | IN_ONLYDIR),
                            parent);
  if (parent_watch_ >= 0 && watch != parent_watch_) {
    stop();
    listener_.lost_track();
    return this->watch(parent);
  }
  parent_ = parent;
  parent_watch_ = watch;
}

// The instance stays open: to close one waits for the kernel, for many milliseconds.
void StagingFolders::stop() {
  if (parent_watch_ < 0) return;
  const int events = waiter_->events.native_handle();
  ::inotify_rm_watch(events, std::exchange(parent_watch_, -1));
  for (const auto& [name, folder] : std::exchange(folders_, {})) {
    ::inotify_rm_watch(events, folder.watch);
  }
}

void StagingFolders::await_events() {
  waiter_->events.async_wait(boost::asio::posix::stream_descriptor::wait_read,
                             [this, weak = std::weak_ptr{waiter_}](const auto& error) {
                               if (error || weak.expired()) return;
                               catch_up();
                               await_events();
                               listener_.changed();
                             });
}

void StagingFolders::catch_up() {
  std::array<char, 4096> buffer{};
  while (waiter_) {
    const ssize_t size = ::read(waiter_->events.native_handle(), buffer.data(), buffer.size());
    if (size <= 0) return;
    inotify_event event{};
    for (const char* at = buffer.data(); at < buffer.data() + size;
         at += sizeof event + event.len) {
      std::memcpy(&event, at, sizeof event);
      handle(event, event.len > 0 ? at + sizeof event : "");
    }
  }
}

void StagingFolders::handle(const inotify_event& event, const std::string& name) {
  if ((event.mask & IN_Q_OVERFLOW) != 0) return listener_.lost_track();
  if (name.empty()) return;
  if (event.wd == parent_watch_) {
    if ((event.mask & IN_ISDIR) == 0 || !name.starts_with(folder_prefix)) return;
    if ((event.mask & IN_CREATE) != 0) {
      if (follow(name)) listener_.appeared(name);
      return;
    }
    const auto gone = folders_.extract(name);
    if (!gone) return;
    Bytes staged = 0;
    for (const auto& [file, blob] : gone.mapped().blobs) staged += blob.size;
    return listener_.vanished(name, staged);
  }
  const auto folder = std::ranges::find_if(
      folders_, [&event](const auto& entry) { return entry.second.watch == event.wd; });
  if (folder == folders_.end()) return;
  const auto [entry, is_new] = folder->second.blobs.try_emplace(name);
  Blob& blob = entry->second;
  if ((event.mask & IN_CREATE) != 0) {
    blob.state = State::downloading;
  } else if ((event.mask & IN_CLOSE_WRITE) != 0) {
    blob.state = State::downloaded;
    update_size(folder->first, name, blob);
  } else if (blob.state != State::downloading || is_new) {
    blob.state = (event.mask & IN_OPEN) != 0 ? State::unpacking : State::unpacked;
  }
}

bool StagingFolders::follow(const std::string& name) {
  const std::string path = parent_ + '/' + name;
  struct stat info {};
  // Any user may make such a folder. One that is gone already still stands for an attempt.
  if (::lstat(path.c_str(), &info) == 0 && info.st_uid != ::geteuid()) return false;
  Folder& folder = folders_[name];
  folder.watch = ::inotify_add_watch(waiter_->events.native_handle(), path.c_str(),
                                     IN_CREATE | IN_OPEN | IN_CLOSE | IN_ONLYDIR | IN_DONT_FOLLOW);
  // A file that came before the watch counts as complete, until it is seen to grow.
  std::error_code error;
  for (std::filesystem::directory_iterator file{path, error}, end; !error && file != end;
       file.increment(error)) {
    Blob& blob = folder.blobs[file->path().filename()];
    blob.state = State::downloaded;
    update_size(name, file->path().filename(), blob);
  }
  return true;
}

void StagingFolders::update_size(const std::string& folder, const std::string& name,
                                 Blob& blob) const {
  struct stat info {};
  if (::lstat((parent_ + '/' + folder + '/' + name).c_str(), &info) == 0) blob.size = info.st_size;
}

std::optional<scheduler::Staged> StagingFolders::measure(const std::string& folder) {
  const auto found = folders_.find(folder);
  if (found == folders_.end() || found->second.watch < 0) return std::nullopt;
  scheduler::Staged staged;
  for (auto& [name, blob] : found->second.blobs) {
    if (blob.state == State::downloading || blob.state == State::downloaded) {
      const Bytes before = blob.size;
      update_size(folder, name, blob);
      if (blob.size > before) blob.state = State::downloading;
    }
    staged.bytes += blob.size;
    if (blob.state == State::downloading) ++staged.streams;
    if (blob.state == State::downloading || blob.state == State::downloaded) {
      staged.left_to_unpack += blob.size;
    }
    staged.unpacking |= blob.state == State::unpacking;
  }
  const auto unpacks = [](const auto& blob) { return blob.second.state == State::unpacking; };
  staged.store_busy = std::ranges::any_of(folders_, [&](const auto& other) {
    return other.first != folder && std::ranges::any_of(other.second.blobs, unpacks);
  });
  return staged;
}

}  // namespace pulld::runtime
