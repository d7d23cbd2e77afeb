#include "pulld/server/listening_socket.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace pulld::server {
namespace {

namespace fs = std::filesystem;

constexpr mode_t owner_only = 0600;

[[noreturn]] void refuse(const std::string& path, std::string_view reason) {
  throw std::runtime_error{fmt::format("cannot listen on {}: {}", path, reason)};
}

[[noreturn]] void fail(const std::string& path, std::string_view step) {
  const std::error_code error{errno, std::generic_category()};
  refuse(path, fmt::format("{}: {}", step, error.message()));
}

sockaddr_un address_of(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    refuse(path, fmt::format("the path has {} bytes, and a socket's may have {}", path.size(),
                             sizeof address.sun_path - 1));
  }
  path.copy(address.sun_path, path.size());
  return address;
}

Descriptor open_socket(const std::string& path) {
  Descriptor socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (!socket) fail(path, "creating a socket");
  return socket;
}

// std::filesystem would make folders that are open to all under a lax umask.
void create_folders(const fs::path& folder, const std::string& path) {
  fs::path partial;
  for (const auto& part : folder) {
    partial /= part;
    if (::mkdir(partial.c_str(), 0755) != 0 && errno != EEXIST) fail(path, "creating its folder");
  }
}

// The file stays after exit: removing it would let two newcomers lock two different files.
Descriptor take_lock(const std::string& path) {
  const std::string lock_path = path + ".lock";
  Descriptor lock{::open(lock_path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, owner_only)};
  if (!lock) fail(path, "opening its lock file");
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) refuse(path, "another pulld is already running on it");
    fail(path, "locking its lock file");
  }
  return lock;
}

bool is_in_use(const std::string& path) {
  const sockaddr_un address = address_of(path);
  const Descriptor probe = open_socket(path);
  // A full backlog or a socket of another type also means that somebody holds it.
  return ::connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
         errno == EAGAIN || errno == EPROTOTYPE;
}

void remove_if_stale(const std::string& path) {
  struct stat file {};
  if (::lstat(path.c_str(), &file) != 0) return;
  if (!S_ISSOCK(file.st_mode)) refuse(path, "it exists and is not a socket");

  if (is_in_use(path)) {
    refuse(path, "it is in use: another pulld, pulld.socket or another program listens there");
  }
  if (errno != ECONNREFUSED) fail(path, "checking whether it is in use");
  if (::unlink(path.c_str()) != 0) fail(path, "removing the stale socket");
}

ino_t inode_of(const std::string& path) {
  struct stat file {};
  return ::lstat(path.c_str(), &file) == 0 ? file.st_ino : 0;
}

int socket_option(int socket, int option) {
  int value = -1;
  socklen_t size = sizeof value;
  return ::getsockopt(socket, SOL_SOCKET, option, &value, &size) == 0 ? value : -1;
}

// Unlike weakly_canonical, this also follows links whose target does not exist yet.
fs::path resolve(const fs::path& path, int& links_left) {
  fs::path resolved;
  for (const auto& part : path) {
    resolved = (resolved / part).lexically_normal();
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(resolved, not_a_link);
    if (!not_a_link && links_left-- > 0) {
      resolved = resolve(resolved.parent_path() / target, links_left);
    }
  }
  return resolved;
}

fs::path resolve(const fs::path& path) {
  int links_left = 40;  // As the kernel allows.
  return resolve(path, links_left);
}

}  // namespace

ListeningSocket ListeningSocket::create(const std::string& path) {
  const sockaddr_un address = address_of(path);
  create_folders(fs::path{path}.parent_path(), path);

  ListeningSocket result;
  result.path_ = path;
  result.lock_ = take_lock(path);
  remove_if_stale(path);

  result.socket_ = open_socket(path);
  const int socket = result.socket_.get();
  // Linux gives the file the socket's own mode, so it is never open to others, even briefly.
  if (::fchmod(socket, owner_only) != 0) fail(path, "setting its mode");
  if (::bind(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    fail(path, "binding");
  }
  if (!result.claim()) fail(path, "locking it");
  if (::listen(socket, SOMAXCONN) != 0) fail(path, "listening");
  return result;
}

ListeningSocket ListeningSocket::inherit(Descriptor socket, Descriptor lock) {
  const std::string what = "the inherited socket";
  const int fd = socket.get();
  if (socket_option(fd, SO_DOMAIN) != AF_UNIX || socket_option(fd, SO_TYPE) != SOCK_STREAM ||
      socket_option(fd, SO_ACCEPTCONN) != 1) {
    refuse(what, "it is not a listening unix stream socket");
  }
  sockaddr_un address{};
  socklen_t size = sizeof address;
  if (::getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    fail(what, "reading its path");
  }
  if (::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK) != 0) {
    fail(what, "making it non-blocking");
  }

  ListeningSocket result;
  result.path_.assign(address.sun_path, ::strnlen(address.sun_path, sizeof address.sun_path));
  result.socket_ = std::move(socket);
  result.lock_ = std::move(lock);
  return result;
}

// A record lock belongs to a process, where flock()'s is shared by all who inherit the descriptor.
// On the socket itself it needs no writable folder, and no other user can take it.
bool ListeningSocket::claim() {
  const struct flock whole { .l_type = F_WRLCK };
  if (::fcntl(socket_.get(), F_SETLK, &whole) != 0 && errno == EAGAIN) return false;
  inode_ = inode_of(path_);
  return true;
}

std::optional<pid_t> ListeningSocket::claimant() const {
  struct flock held {
    .l_type = F_WRLCK
  };
  if (::fcntl(socket_.get(), F_GETLK, &held) != 0 || held.l_type == F_UNLCK) return std::nullopt;
  return held.l_pid;
}

void ListeningSocket::give_up() {
  lock_.reset();
  socket_.reset();
}

ListeningSocket::~ListeningSocket() {
  if (lock_ && inode_ != 0 && inode_of(path_) == inode_) ::unlink(path_.c_str());
}

Descriptor reserve_socket(const std::string& path) {
  Descriptor lock{::open((path + ".lock").c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC)};
  if ((lock && ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) || is_in_use(path)) {
    throw std::runtime_error{
        fmt::format("pulld still serves on {}; stop pulld.socket and pulld.service first", path)};
  }
  return lock;
}

bool same_socket(const std::string& first, const std::string& second) {
  // Hard links and bind mounts show only in the inode.
  struct stat one {};
  struct stat other {};
  if (::stat(first.c_str(), &one) == 0 && ::stat(second.c_str(), &other) == 0) {
    return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
  }
  return resolve(first) == resolve(second);
}

}  // namespace pulld::server
