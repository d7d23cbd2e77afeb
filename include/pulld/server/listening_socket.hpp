#pragma once

#include <sys/types.h>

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
  // Takes a socket that a service manager made, and leaves its file alone.
  static ListeningSocket inherit(Descriptor socket);

  ListeningSocket(ListeningSocket&&) = default;
  ListeningSocket& operator=(ListeningSocket&&) = delete;
  // Removes the file that create() made, unless something has replaced it.
  ~ListeningSocket();

  int descriptor() const { return socket_.get(); }
  const std::string& path() const { return path_; }

 private:
  ListeningSocket() = default;

  std::string path_;
  Descriptor lock_;  // Empty if inherited.
  Descriptor socket_;
  ino_t inode_ = 0;
};

// Whether both paths lead to one socket, or will once it exists, whatever links are on the way.
bool same_socket(const std::string& first, const std::string& second);

}  // namespace pulld::server
