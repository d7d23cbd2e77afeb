#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "pulld/rpc/poller.hpp"
#include "pulld/rpc/reply.hpp"

namespace grpc {
class Channel;
}

namespace pulld::rpc {

struct CallOptions {
  std::string method;  // "/package.Service/Method"
  Headers headers;     // gRPC aborts the process on an illegal key or value.
  Deadline deadline = no_deadline;
};

// Ends a call early; its callback still runs. Harmless after the call has ended.
using Cancel = std::function<void()>;

// A streaming call that we make. At most one read and one write may be outstanding.
class OutgoingStream {
 public:
  virtual ~OutgoingStream() = default;

  // Call this first. On false nothing was sent, and finish() says why.
  virtual void start(std::function<void(bool started)> done) = 0;
  virtual void write(const std::string& message, std::function<void(bool written)> done) = 0;
  virtual void end_writes() = 0;
  // Gives nullopt at the end of the server's messages.
  virtual void read(std::function<void(std::optional<std::string>)> done) = 0;
  virtual void finish(std::function<void(Status)> done) = 0;
  virtual void cancel() = 0;
};

// A client connection to a unix socket. Calls do not wait for a server that is not there: they
// fail with Status::disconnected.
class Channel {
 public:
  explicit Channel(Poller& poller);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // Later calls use a fresh connection; running ones keep theirs. Call it before any call().
  void connect(const std::string& socket);
  // Calls back once, when the present connection is down or has been replaced.
  void when_lost(std::function<void()> lost);

  Cancel call(const CallOptions& options, const std::string& request, Respond done);
  std::shared_ptr<OutgoingStream> open(const CallOptions& options);

 private:
  Completions& completions_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace pulld::rpc
