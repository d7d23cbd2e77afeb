#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "pulld/base/units.hpp"
#include "pulld/rpc/poller.hpp"
#include "pulld/rpc/reply.hpp"

namespace pulld::rpc {

// A call that a client made. At most one read and one write may be outstanding. Once the call is
// over, operations do nothing and do not call back.
class IncomingCall {
 public:
  virtual ~IncomingCall() = default;

  [[nodiscard]] virtual const std::string& method() const = 0;
  [[nodiscard]] virtual const Headers& headers() const = 0;
  [[nodiscard]] virtual Deadline deadline() const = 0;
  // The descriptor that Server::adopt was given.
  [[nodiscard]] virtual int connection() const = 0;

  // Runs if the client hangs up, or its deadline passes, before the call is finished.
  virtual void on_cancel(std::function<void()> cancelled) = 0;
  // Gives nullopt at the end of the client's messages.
  virtual void read(std::function<void(std::optional<std::string>)> done) = 0;
  virtual void write(const std::string& message, std::function<void(bool written)> done) = 0;
  // Each of these ends the call. No write may be outstanding.
  virtual void finish(const Status& status) = 0;
  virtual void respond(const Reply& reply) = 0;
};

// Serves every method on the connections that it is given. A poller can have one server.
class Server {
 public:
  using Handler = std::function<void(const std::shared_ptr<IncomingCall>&)>;

  Server(Poller& poller, Handler handler);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  // If a connection was ever adopted, shut_down() must have finished.
  ~Server();

  // Takes over an accepted connection.
  void adopt(int descriptor);
  // Tells each client to make its next calls on a new connection. All that it still makes on the
  // old one are served, and that closes after the last.
  void send_goaway();
  // Takes no more calls, gives the open ones `grace` to end, and cancels the rest. Calls back when
  // every call and connection is over; the io_context must run until then.
  void shut_down(Duration grace, std::function<void()> done);

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace pulld::rpc
