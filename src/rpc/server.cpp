#include "pulld/rpc/server.hpp"

#include <fcntl.h>
#include <grpcpp/alarm.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server.h>
#include <grpcpp/server_posix.h>

#include <algorithm>
#include <boost/asio/post.hpp>
#include <charconv>
#include <chrono>
#include <stdexcept>
#include <string_view>
#include <thread>
#include <utility>

#include "buffers.hpp"
#include "completions.hpp"
#include "heap_trimmer.hpp"
#include "pulld/base/limits.hpp"

// gRPC's public way to send GOAWAY is Shutdown(), which fails the calls that are already on their
// way. The library exports this method too, but installs no header for it.
namespace grpc_core {
class Server {
 public:
  void SendGoaways();  // NOLINT(readability-identifier-naming)
};
}  // namespace grpc_core

namespace pulld::rpc {
namespace {

// How many new calls can be taken in one turn of the event loop. gRPC hands them over in order of
// arrival, so with only one, a call behind a flood of pulls would wait a turn for each of them.
constexpr int accepts_at_once = 64;
// About what gRPC allocates for an open call.
constexpr std::size_t call_bytes = 16 * kibibyte;

// gRPC names an adopted connection "fd:N".
int descriptor_of(std::string_view peer) {
  int descriptor = -1;
  peer.remove_prefix(peer.find(':') + 1);
  std::from_chars(peer.data(), peer.data() + peer.size(), descriptor);
  return descriptor;
}

grpc::Status to_grpc(const Status& status) {
  return {static_cast<grpc::StatusCode>(status.code), status.message, status.details};
}

// The calls that gRPC has not finished with, including those that still wait for a client.
struct OpenCalls {
  std::size_t count = 0;
  std::function<void()> when_none;
  HeapTrimmer heap;

  void notify() {
    if (count == 0 && when_none) std::exchange(when_none, nullptr)();
  }
};

class ServerCall final : public IncomingCall, public std::enable_shared_from_this<ServerCall> {
 public:
  ServerCall(Completions& completions, OpenCalls& calls)
      : completions_{completions}, calls_{calls} {
    ++calls_.count;
  }

  // Waits for a client. `arrived` does not run if the server shuts down first.
  void request(grpc::AsyncGenericService& service, std::function<void()> arrived) {
    wire_->context.AsyncNotifyWhenDone(ending_.get());
    service.RequestCall(&wire_->context, &wire_->stream, completions_.queue(), completions_.queue(),
                        tag([this, arrived = std::move(arrived)](bool ok) {
                          if (!ok) return;
                          begin();
                          arrived();
                        }));
  }

  const std::string& method() const override { return method_; }
  const Headers& headers() const override { return headers_; }
  Deadline deadline() const override { return deadline_; }
  int connection() const override { return connection_; }

  void on_cancel(std::function<void()> cancelled) override {
    if (open_) cancelled_ = std::move(cancelled);
  }

  void read(std::function<void(std::optional<std::string>)> done) override {
    if (!open_) return;
    wire_->stream.Read(&wire_->received, tag([this, done = std::move(done)](bool ok) {
      hold(wire_->received.Length());
      if (open_) done(take_message(ok, wire_->received));
    }));
  }

  void write(const std::string& message, std::function<void(bool)> done) override {
    if (!open_) return;
    wire_->stream.Write(to_buffer(message), tag([this, done = std::move(done)](bool ok) {
                          if (open_) done(ok);
                        }));
  }

  void finish(const Status& status) override {
    if (!std::exchange(open_, false)) return;
    wire_->stream.Finish(to_grpc(status), tag([](bool) {}));
  }

  void respond(const Reply& reply) override {
    if (!reply.status.ok()) return finish(reply.status);
    if (!std::exchange(open_, false)) return;
    wire_->stream.WriteAndFinish(to_buffer(reply.body), {}, grpc::Status::OK, tag([](bool) {}));
  }

 private:
  // Freed as soon as gRPC is done with it, whoever still holds the call.
  struct Wire {
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter stream{&context};
    grpc::ByteBuffer received;
  };

  void begin() {
    open_ = true;
    method_ = wire_->context.method();
    deadline_ = wire_->context.deadline();
    connection_ = descriptor_of(wire_->context.peer());
    hold(0);
    for (const auto& [key, value] : wire_->context.client_metadata()) {
      headers_.emplace_back(std::string{key.data(), key.size()},
                            std::string{value.data(), value.size()});
    }
    ending_->done = counted([this](bool) { end(); });
    completions_.tag(std::move(ending_));
  }

  // A call is taken to hold its largest message until it ends.
  void hold(std::size_t message_bytes) {
    const std::size_t before = held_;
    held_ = std::max(held_, call_bytes + message_bytes);
    calls_.heap.allocated(held_ - before);
  }

  void end() {
    const auto cancelled = std::exchange(cancelled_, nullptr);
    if (std::exchange(open_, false) && cancelled) cancelled();
  }

  std::function<void(bool)> counted(std::function<void(bool)> done) {
    ++outstanding_;
    return [self = shared_from_this(), done = std::move(done)](bool ok) {
      done(ok);
      if (--self->outstanding_ > 0) return;
      self->wire_.reset();
      self->calls_.heap.freed(self->held_);
      --self->calls_.count;
      self->calls_.notify();
    };
  }

  void* tag(std::function<void(bool)> done) { return completions_.tag(counted(std::move(done))); }

  Completions& completions_;
  OpenCalls& calls_;
  std::size_t held_ = 0;
  // The call owns this until a client arrives, as gRPC never returns the tag otherwise.
  std::unique_ptr<Operation> ending_ = std::make_unique<Operation>();
  std::unique_ptr<Wire> wire_ = std::make_unique<Wire>();
  int outstanding_ = 0;
  bool open_ = false;  // Neither finished nor cancelled.
  std::string method_;
  Headers headers_;
  Deadline deadline_;
  int connection_ = -1;
  std::function<void()> cancelled_;
};

}  // namespace

// Each pending accept shares it, as gRPC needs the server until the last of them is back.
class Server::Impl : public std::enable_shared_from_this<Impl> {
 public:
  Impl(Completions& completions, Handler handler)
      : completions_{completions},
        handler_{std::move(handler)},
        calls_{.heap = HeapTrimmer{completions.io()}} {
    server_ = completions.builder()
                  .RegisterAsyncGenericService(&service_)
                  .SetMaxReceiveMessageSize(limits::message_bytes)
                  .AddChannelArgument(GRPC_ARG_MAX_METADATA_SIZE, limits::metadata_bytes)
                  .AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0)
                  .AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0)
                  .BuildAndStart();
    if (!server_) throw std::runtime_error{"cannot start the gRPC server"};
  }

  void adopt(int descriptor) {
    // gRPC would leave it blocking, and then stall.
    fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK);
    grpc::AddInsecureChannelFromFd(server_.get(), descriptor);
  }

  // The method needs the context that gRPC's own threads have, and an alarm calls back on one.
  void send_goaway() {
    goaway_.Set(gpr_inf_past(GPR_CLOCK_MONOTONIC), [this](bool due) {
      if (due) reinterpret_cast<grpc_core::Server*>(server_->c_server())->SendGoaways();
    });
  }

  void accept() {
    const auto call = std::make_shared<ServerCall>(completions_, calls_);
    call->request(service_, [self = shared_from_this(), call] {
      self->handler_(call);
      self->accept();
    });
  }

  // gRPC blocks until every connection is closed, while calls need the Asio thread to end. The last
  // results of those calls may still be on their way when it returns.
  void shut_down(Duration grace, std::function<void()> done) {
    shutdown_ = std::jthread{[this, grace, done = std::move(done)] {
      server_->Shutdown(std::chrono::system_clock::now() + grace);
      boost::asio::post(completions_.io(), [this, done] {
        calls_.when_none = done;
        calls_.notify();
      });
    }};
  }

  void close() {
    if (shutdown_.joinable()) return shutdown_.join();
    server_->Shutdown(std::chrono::system_clock::now());
  }

 private:
  Completions& completions_;
  Handler handler_;
  OpenCalls calls_;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::Server> server_;
  grpc::Alarm goaway_;
  std::jthread shutdown_;
};

Server::Server(Poller& poller, Handler handler)
    : impl_{std::make_shared<Impl>(poller.completions(), std::move(handler))} {
  for (int i = 0; i < accepts_at_once; ++i) impl_->accept();
}

Server::~Server() {
  impl_->close();
}

void Server::shut_down(Duration grace, std::function<void()> done) {
  impl_->shut_down(grace, std::move(done));
}

void Server::send_goaway() {
  impl_->send_goaway();
}

void Server::adopt(int descriptor) {
  impl_->adopt(descriptor);
}

}  // namespace pulld::rpc
