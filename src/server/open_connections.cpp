#include "open_connections.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "pulld/base/limits.hpp"

namespace pulld::server {
namespace {

ino_t inode_of(int descriptor) {
  struct stat file {};
  return ::fstat(descriptor, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

}  // namespace

void OpenConnections::add(int descriptor) {
  connections_[descriptor] = {.inode = inode_of(descriptor), .number = ++added_};
}

void OpenConnections::mark_used(int descriptor) {
  const auto found = connections_.find(descriptor);
  if (found != connections_.end()) found->second.used = true;
}

// gRPC may close the descriptor and reuse its number at any moment, but a copy stays what it is.
Descriptor OpenConnections::copy_of(int descriptor) const {
  const auto found = connections_.find(descriptor);
  if (found == connections_.end()) return {};
  Descriptor copy{::fcntl(descriptor, F_DUPFD_CLOEXEC, 0)};
  return copy && inode_of(copy.get()) == found->second.inode ? std::move(copy) : Descriptor{};
}

void OpenConnections::mark_other_client(int descriptor) {
  const auto found = connections_.find(descriptor);
  if (found != connections_.end()) found->second.other_client = true;
}

bool OpenConnections::is_other_client(int descriptor) const {
  const auto found = connections_.find(descriptor);
  return found != connections_.end() && found->second.other_client;
}

std::size_t OpenConnections::count() {
  std::erase_if(connections_,
                [](const auto& open) { return inode_of(open.first) != open.second.inode; });
  return connections_.size();
}

bool OpenConnections::at_limit() {
  return connections_.size() >= limits::connections && count() >= limits::connections;
}

bool OpenConnections::close_oldest_unused() {
  const auto oldest = std::ranges::min_element(connections_, {}, [](const auto& open) {
    return std::pair{open.second.used, open.second.number};
  });
  if (oldest == connections_.end() || oldest->second.used) return false;
  if (const Descriptor copy = copy_of(oldest->first)) {
    ::shutdown(copy.get(), SHUT_RDWR);
  } else if (inode_of(oldest->first) == oldest->second.inode) {
    return false;
  }
  connections_.erase(oldest);
  return true;
}

}  // namespace pulld::server
