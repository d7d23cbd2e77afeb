#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "pulld/server/listening_socket.hpp"

namespace pulld::daemon {

// The next pulld, where no service manager starts it.
class ChildProcess {
 public:
  // Runs the file that this program was started from, and gives it the socket. Throws
  // std::system_error.
  ChildProcess(const std::vector<std::string>& arguments, const server::ListeningSocket& socket);

  [[nodiscard]] pid_t pid() const { return pid_; }
  void signal(int number) const;
  // Says how it ended, once it has. Drop this object then.
  [[nodiscard]] std::optional<std::string> reap() const;

 private:
  pid_t pid_ = 0;
};

// The socket that systemd or the pulld before this one has passed in, if any. Call it before any
// thread exists.
std::optional<server::ListeningSocket> inherited_socket();

}  // namespace pulld::daemon
