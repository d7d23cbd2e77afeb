#pragma once

#include <grpcpp/completion_queue.h>
#include <grpcpp/server_builder.h>

#include <boost/intrusive/list.hpp>
#include <functional>
#include <memory>
#include <thread>

namespace boost::asio {
class io_context;
}

namespace pulld::rpc {

// One asynchronous gRPC operation. Its address is the tag that gRPC hands back.
struct Operation
    : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
  std::function<void(bool ok)> done;  // Its captures keep the operation's buffers alive.
  std::function<void()> cancel;       // For an operation that would not end by itself.
  bool posted = false;                // The only field that the polling thread writes.
};

// A completion queue whose results run on the Asio thread. gRPC's callback API is no substitute:
// its threads sleep between empty polls, which delays a call by up to 100 ms after idleness.
class Completions {
 public:
  explicit Completions(boost::asio::io_context& io);
  Completions(const Completions&) = delete;
  Completions& operator=(const Completions&) = delete;
  ~Completions();

  // Both return the tag to give to gRPC. The operation is deleted after `done` has run.
  void* tag(std::unique_ptr<Operation> operation);
  void* tag(std::function<void(bool ok)> done, std::function<void()> cancel = {});

  boost::asio::io_context& io() { return io_; }
  grpc::ServerCompletionQueue* queue() { return queue_.get(); }
  // A server can only use a queue that came from its builder.
  grpc::ServerBuilder& builder() { return builder_; }

 private:
  void post_results();

  boost::asio::io_context& io_;
  grpc::ServerBuilder builder_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  boost::intrusive::list<Operation, boost::intrusive::constant_time_size<false>> operations_;
  std::thread thread_;
};

}  // namespace pulld::rpc
