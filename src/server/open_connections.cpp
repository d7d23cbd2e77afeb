#include "open_connections.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "pulld/base/files.hpp"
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

bool OpenConnections::at_limit() {
  if (connections_.size() < limits::connections) return false;
  std::erase_if(connections_,
                [](const auto& open) { return inode_of(open.first) != open.second.inode; });
  return connections_.size() >= limits::connections;
}

bool OpenConnections::close_oldest_unused() {
  const auto oldest = std::ranges::min_element(connections_, {}, [](const auto& open) {
    return std::pair{open.second.used, open.second.number};
  });
  if (oldest == connections_.end() || oldest->second.used) return false;
  // gRPC may close the descriptor and reuse its number at any moment, but a copy stays what it is.
  const Descriptor copy{::fcntl(oldest->first, F_DUPFD_CLOEXEC, 0)};
  if (!copy) return false;
  if (inode_of(copy.get()) == oldest->second.inode) ::shutdown(copy.get(), SHUT_RDWR);
  connections_.erase(oldest);
  return true;
}

}  // namespace pulld::server
