#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "pulld/base/files.hpp"
#include "pulld/runtime/timer.hpp"

namespace pulld::server {

// Tells whether the kubelet's image calls come to pulld. The kubelet asks about the disk when it
// starts and every 10 s, on a connection that it keeps open. Its program may have any name, so
// every such client counts, unless it is a known tool or runs in a pod.
class KubeletConnections {
 public:
  KubeletConnections(boost::asio::io_context& io, std::function<void(bool any)> changed);
  KubeletConnections(const KubeletConnections&) = delete;
  KubeletConnections& operator=(const KubeletConnections&) = delete;
  ~KubeletConnections();

  // Whether there is room for the connection of this descriptor, and it is new.
  [[nodiscard]] bool wants(int descriptor) const;
  // `copy` is a descriptor of the same socket. False if its client is not the kubelet.
  bool add(int descriptor, Descriptor copy);

  // 0 stands for a process in another PID namespace.
  [[nodiscard]] std::vector<pid_t> processes() const;
  // These were connected to the pulld before this one. Each counts until it calls or ends, and for
  // half a minute at most.
  void expect(std::vector<pid_t> processes);

 private:
  struct Socket;

  void review_expected(Instant until);
  void report();

  boost::asio::io_context& io_;
  std::function<void(bool)> changed_;
  std::map<int, std::unique_ptr<Socket>> sockets_;
  std::vector<pid_t> expected_;
  runtime::Timer review_timer_;
  bool any_ = false;
};

}  // namespace pulld::server
