#pragma once

#include <functional>
#include <map>
#include <memory>

#include "pulld/base/files.hpp"

namespace boost::asio {
class io_context;
}

namespace pulld::server {

// Tells whether the kubelet's image calls come to pulld. The kubelet asks about the disk when it
// starts and every 10 s, on a connection that it keeps open; other clients leave at once.
class KubeletConnections {
 public:
  KubeletConnections(boost::asio::io_context& io, std::function<void(bool any)> changed);
  KubeletConnections(const KubeletConnections&) = delete;
  KubeletConnections& operator=(const KubeletConnections&) = delete;
  ~KubeletConnections();

  // Whether add() would take the connection of this descriptor.
  [[nodiscard]] bool wants(int descriptor) const;
  // `copy` is a descriptor of the same socket.
  void add(int descriptor, Descriptor copy);

 private:
  struct Socket;

  boost::asio::io_context& io_;
  std::function<void(bool)> changed_;
  std::map<int, std::unique_ptr<Socket>> sockets_;
};

}  // namespace pulld::server
