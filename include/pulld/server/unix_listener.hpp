#pragma once

#include <functional>
#include <memory>

#include "pulld/base/files.hpp"
#include "pulld/server/listening_socket.hpp"

namespace boost::asio {
class io_context;
}

namespace pulld::telemetry {
class Telemetry;
}

namespace pulld::server {

// Accepts connections on the event loop and decides who gets in. gRPC cannot do this itself: it
// knows neither socket activation nor peer credentials, and it takes over live sockets.
class UnixListener {
 public:
  // Gets each admitted connection, non-blocking. False means that there were too many, and that
  // this or another one was closed.
  using Adopt = std::function<bool(Descriptor)>;

  // The socket must outlast it, or at least stop().
  UnixListener(boost::asio::io_context& loop, const ListeningSocket& socket,
               telemetry::Telemetry& telemetry, Adopt adopt);
  UnixListener(const UnixListener&) = delete;
  UnixListener& operator=(const UnixListener&) = delete;
  ~UnixListener();

  // Until then connections wait. It does nothing after stop().
  void start();
  // On an inherited socket, later connections wait for the next instance.
  void stop();

 private:
  class Acceptor;
  std::shared_ptr<Acceptor> acceptor_;
};

}  // namespace pulld::server
