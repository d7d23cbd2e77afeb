#include "forwarder.hpp"

#include <optional>
#include <utility>

#include "pulld/engine/refusals.hpp"
#include "pulld/runtime/methods.hpp"
#include "trace_headers.hpp"

namespace pulld::server {
namespace {

constexpr Duration reconnect_delay = std::chrono::milliseconds{100};

const rpc::Status& shutting_down() {
  static const rpc::Status status{rpc::Code::unavailable,
                                  "pulld: shutting down; the next pull resumes this one"};
  return status;
}

// A call of this process's own, which waits for its turn and is repeated like any client's.
class Barrier final : public rpc::IncomingCall {
 public:
  explicit Barrier(std::function<void()> passed) : passed_{std::move(passed)} {}

  [[nodiscard]] const std::string& method() const override { return method_; }
  [[nodiscard]] const rpc::Headers& headers() const override { return headers_; }
  [[nodiscard]] rpc::Deadline deadline() const override { return rpc::no_deadline; }
  [[nodiscard]] int connection() const override { return -1; }
  void on_cancel(std::function<void()> /*cancelled*/) override {}
  void read(std::function<void(std::optional<std::string>)> done) override { done(std::string{}); }
  void write(const std::string& /*message*/, std::function<void(bool)> done) override {
    done(true);
  }
  void finish(const rpc::Status& status) override {
    if (const auto passed = std::exchange(passed_, nullptr); passed && status.ok()) passed();
  }
  void respond(const rpc::Reply& reply) override { finish(reply.status); }

 private:
  std::string method_{barrier_method};
  rpc::Headers headers_;
  std::function<void()> passed_;
};

}  // namespace

// Both directions at once, each reading its next message only when the last one is written.
class Forwarder::Call : public std::enable_shared_from_this<Call> {
 public:
  Call(Forwarder& owner, std::uint64_t number, std::shared_ptr<rpc::IncomingCall> call,
       bool repeatable)
      : owner_{owner}, number_{number}, call_{std::move(call)}, repeatable_{repeatable} {}

  void start() {
    call_->on_cancel([self = shared_from_this()] { self->end(shutting_down()); });
    if (!repeatable_) return owner_.send_in_turn(number_);
    call_->read([self = shared_from_this()](std::optional<std::string> request) {
      if (!request) return self->end(engine::refusals::no_request().status);
      self->request_ = std::move(request);
      self->owner_.send_in_turn(self->number_);
    });
  }

  void send() {
    stream_ = owner_.channel_.open({.method = call_->method(),
                                    .headers = trace_headers(call_->headers()),
                                    .deadline = call_->deadline()});
    stream_->start([self = shared_from_this()](bool started) {
      self->owner_.sending_ = false;
      if (!started) return self->await_status();
      self->send_requests();
      self->pump_replies();
      self->owner_.send_next();
    });
  }

  // A reply that is being written must go out first.
  void end(const rpc::Status& status) {
    if (stream_) stream_->cancel();
    if (!writing_) call_->finish(status);
    owner_.calls_.erase(number_);
  }

 private:
  void send_requests() {
    if (!request_) return pump_requests();
    stream_->write(*request_, [stream = stream_](bool written) {
      if (written) stream->end_writes();
    });
  }

  void pump_requests() {
    call_->read([self = shared_from_this()](const std::optional<std::string>& request) {
      if (!request) return self->stream_->end_writes();
      self->stream_->write(*request, [self](bool written) {
        if (written) self->pump_requests();
      });
    });
  }

  void pump_replies() {
    stream_->read([self = shared_from_this()](const std::optional<std::string>& reply) {
      if (!reply) return self->await_status();
      if (self->request_ && self->call_->method() != runtime::methods::stream_images) {
        self->only_reply_ = reply;
        return self->await_status();
      }
      self->repeatable_ = false;
      self->writing_ = true;
      self->call_->write(*reply, [self](bool written) {
        self->writing_ = false;
        if (written) self->pump_replies();
      });
    });
  }

  void await_status() {
    stream_->finish([self = shared_from_this()](const rpc::Status& status) {
      if (self->owner_.stopped_ && !status.ok()) return self->end(shutting_down());
      if (status.disconnected && self->repeatable_) return self->owner_.repeat_later(self->number_);
      // The connection may close right after the status. A client that acknowledged a reply which
      // came before it would then meet a broken pipe, so both go out together.
      if (status.ok() && self->only_reply_) self->call_->respond({.body = *self->only_reply_});
      self->end(status);
      self->owner_.send_next();
    });
  }

  Forwarder& owner_;
  std::uint64_t number_;
  std::shared_ptr<rpc::IncomingCall> call_;
  bool repeatable_;
  bool writing_ = false;
  std::optional<std::string> request_;
  std::optional<std::string> only_reply_;  // Of a unary call.
  std::shared_ptr<rpc::OutgoingStream> stream_;
};

Forwarder::Forwarder(boost::asio::io_context& io, rpc::Poller& poller, std::string socket)
    : channel_{poller}, socket_{std::move(socket)}, reconnect_timer_{io} {
  channel_.connect(socket_);
}

void Forwarder::forward(std::shared_ptr<rpc::IncomingCall> call, bool repeatable) {
  if (stopped_) return call->finish(shutting_down());
  const std::uint64_t number = ++calls_seen_;
  const auto forwarded = std::make_shared<Call>(*this, number, std::move(call), repeatable);
  calls_.emplace(number, forwarded);
  forwarded->start();
}

void Forwarder::send_barrier(std::function<void()> passed) {
  forward(std::make_shared<Barrier>(std::move(passed)), true);
}

void Forwarder::send_in_turn(std::uint64_t number) {
  to_send_.insert(number);
  send_next();
}

// gRPC does not keep the order of the calls that wait for a connection, and that is the queue's.
void Forwarder::send_next() {
  while (!sending_ && !reconnect_timer_.due() && !to_send_.empty()) {
    const auto next = calls_.find(to_send_.extract(to_send_.begin()).value());
    if (next == calls_.end()) continue;
    sending_ = true;
    next->second->send();
  }
}

// A channel that has failed fails every call for a while, so a new one is made.
void Forwarder::repeat_later(std::uint64_t number) {
  to_send_.insert(number);
  if (reconnect_timer_.due()) return;
  reconnect_timer_.after(reconnect_delay, [this] {
    channel_.connect(socket_);
    send_next();
  });
}

void Forwarder::shut_down() {
  stopped_ = true;
  for (const auto& [number, call] : std::exchange(calls_, {})) call->end(shutting_down());
}

}  // namespace pulld::server
