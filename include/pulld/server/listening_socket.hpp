#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "pulld/base/files.hpp"

namespace pulld::server {

// A non-blocking unix stream socket that listens. Both ways to get one throw std::runtime_error
// with a text for the operator.
class ListeningSocket {
 public:
  // Creates the folder and the socket, with mode 0600. It replaces only a socket that nobody
  // listens on, and holds a lock on `path`.lock so that two instances cannot both replace it.
  static ListeningSocket create(const std::string& path);
  // Takes a socket that a service manager made, and leaves its file alone. With a `lock` it
  // is one that create() made in an earlier process, and its file becomes this one's with claim().
  static ListeningSocket inherit(Descriptor socket, Descriptor lock = {});

  ListeningSocket(ListeningSocket&&) = default;
  ListeningSocket& operator=(ListeningSocket&&) = delete;
  // Removes the file that create() made, unless something has replaced it.
  ~ListeningSocket();

  // Of the processes that hold the socket, only the one that has claimed it may serve. The claim
  // ends with the process. False if another has it; create() has claimed it already.
  [[nodiscard]] bool claim();
  // The other process that has claimed it, if any.
  [[nodiscard]] std::optional<pid_t> claimant() const;
  // Closes it, and leaves the file and the claim to the next process.
  void give_up();

  int descriptor() const { return socket_.get(); }
  int lock_descriptor() const { return lock_.get(); }
  const std::string& path() const { return path_; }

 private:
  ListeningSocket() = default;

  std::string path_;
  Descriptor lock_;  // Empty if a service manager made it.
  Descriptor socket_;
  ino_t inode_ = 0;  // Of its file, from the claim on.
};

// Whether both paths lead to one socket, or will once it exists, whatever links are on the way.
bool same_socket(const std::string& first, const std::string& second);

// Keeps every pulld from creating the socket for as long as the result lives. Throws
// std::runtime_error if anything listens there.
[[nodiscard]] Descriptor reserve_socket(const std::string& path);

}  // namespace pulld::server
