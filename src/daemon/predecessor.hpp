#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <vector>

#include "pulld/engine/unfinished.hpp"
#include "pulld/rpc/poller.hpp"
#include "pulld/server/listening_socket.hpp"

namespace pulld::daemon {

// The new process's end of the stream in proto/hand_over.proto. The io_context must not run once
// this is destroyed.
class Predecessor {
 public:
  struct Inheritance {
    engine::Unfinished unfinished;
    std::vector<pid_t> kubelets;
  };

  Predecessor(boost::asio::io_context& io, rpc::Poller& poller);

  // Claims the socket, after taking over from the pulld that has it, if one does. It runs the event
  // loop meanwhile. False if that sets `stopped` first. Throws std::runtime_error if that pulld
  // has not been told to hand over.
  [[nodiscard]] bool claim(server::ListeningSocket& socket, const bool& stopped);
  // Empty if there was no hand-over.
  [[nodiscard]] Inheritance take_inheritance();
  // Calls back once no more of the old process's calls are on their way, which may be at once.
  void when_forwarded(std::function<void()> done);
  [[nodiscard]] bool is_connected() const;
  // pulld is being stopped, so the old process is to end too.
  void tell_to_stop();

 private:
  class Link;

  boost::asio::io_context& io_;
  rpc::Poller& poller_;
  std::shared_ptr<Link> link_;
};

}  // namespace pulld::daemon
