#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>

#include "pulld/base/files.hpp"

namespace pulld::server {

// The connections that gRPC serves, by descriptor. gRPC closes one without telling anybody, so a
// connection counts as open for as long as its descriptor names the same socket.
class OpenConnections {
 public:
  void add(int descriptor);
  // A call has arrived on it.
  void mark_used(int descriptor);

  // Another descriptor of the connection; none if that is closed.
  [[nodiscard]] Descriptor copy_of(int descriptor) const;

  // Its client is known not to be the kubelet.
  void mark_other_client(int descriptor);
  [[nodiscard]] bool is_other_client(int descriptor) const;

  [[nodiscard]] std::size_t count();
  [[nodiscard]] bool at_limit();
  // Closes the oldest connection that has never made a call. False if there is none.
  bool close_oldest_unused();

 private:
  struct Connection {
    ino_t inode = 0;
    std::uint64_t number = 0;  // In order of arrival.
    bool used = false;
    bool other_client = false;
  };

  std::map<int, Connection> connections_;
  std::uint64_t added_ = 0;
};

}  // namespace pulld::server
