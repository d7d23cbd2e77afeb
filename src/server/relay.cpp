#include "relay.hpp"

#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "pinning.hpp"
#include "pulld/base/limits.hpp"
#include "pulld/engine/refusals.hpp"
#include "pulld/runtime/classify.hpp"
#include "pulld/runtime/methods.hpp"
#include "trace_headers.hpp"

namespace pulld::server {
namespace {

namespace methods = runtime::methods;

constexpr Duration retry_delay = std::chrono::milliseconds{25};

// Waits for the runtime, and accounts for the call's end. Its callbacks keep it alive.
class Relay : public std::enable_shared_from_this<Relay> {
 public:
  Relay(RelayContext& context, std::shared_ptr<rpc::IncomingCall> call)
      : context_{context},
        call_{std::move(call)},
        options_{.method = call_->method(),
                 .headers = trace_headers(call_->headers()),
                 .deadline = call_->deadline()} {}
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  virtual ~Relay() = default;

  // A known method has one request and is safe to repeat, so that is read first and kept.
  void start(bool is_known) {
    call_->on_cancel([self = shared_from_this()] { self->hang_up(); });
    if (!is_known) return send_when_served();
    call_->read([self = shared_from_this()](std::optional<std::string> request) {
      if (!request) return self->finish(engine::refusals::no_request().status);
      self->request_ = std::move(request);
      self->send_when_served();
    });
  }

 protected:
  virtual void send() = 0;
  virtual void cancel() = 0;

  void wait_and_resend() {
    const Instant now = Instant::clock::now();
    if (!give_up_at_) give_up_at_ = now + limits::runtime_wait;
    if (now >= *give_up_at_) return finish_away();
    context_.loop.after(retry_delay, [self = shared_from_this()] { self->send_when_served(); });
  }

  void finish_away() { finish(engine::refusals::runtime_away(context_.upstream.socket).status); }

  void finish(const rpc::Status& status) {
    call_->finish(status);
    count(status.code);
  }

  void count(rpc::Code code) {
    if (std::exchange(over_, true)) return;
    context_.telemetry.call_finished(telemetry::method_of(options_.method), static_cast<int>(code),
                                     Instant::clock::now() - started_at_);
  }

  // For a callback: `Self` is the derived class.
  template <class Self>
  std::shared_ptr<Self> hold(Self* self) {
    return {shared_from_this(), self};
  }

  RelayContext& context_;
  std::shared_ptr<rpc::IncomingCall> call_;
  rpc::CallOptions options_;
  std::optional<std::string> request_;
  bool over_ = false;

 private:
  void send_when_served() {
    if (over_) return;
    if (context_.upstream.serving) return send();
    wait_and_resend();
  }

  void hang_up() {
    const bool late = rpc::Deadline::clock::now() >= options_.deadline;
    count(late ? rpc::Code::deadline_exceeded : rpc::Code::cancelled);
    cancel();
  }

  Instant started_at_ = Instant::clock::now();
  std::optional<Instant> give_up_at_;
};

// One batch of operations in each direction, which is the least that gRPC allows.
class UnaryRelay final : public Relay {
 public:
  using Relay::Relay;

 private:
  void send() override {
    cancel_ = context_.upstream.channel.call(
        options_, *request_,
        [self = hold(this)](rpc::Reply reply) { self->replied(std::move(reply)); });
  }

  void replied(rpc::Reply reply) {
    if (runtime::is_away(reply.status)) return wait_and_resend();
    pin_images(context_.settings, options_.method, reply.body);
    call_->respond(reply);
    count(reply.status.code);
  }

  void cancel() override {
    if (cancel_) cancel_();
  }

  rpc::Cancel cancel_;
};

// Both directions at once, each reading its next message only when the last one is written.
class StreamRelay final : public Relay {
 public:
  using Relay::Relay;

 private:
  void send() override {
    stream_ = context_.upstream.channel.open(options_);
    stream_->start([self = hold(this)](bool started) {
      if (!started) return self->end();
      if (self->request_) {
        self->send_kept_request();
      } else {
        self->repeatable_ = false;
        self->pump_requests();
      }
      self->pump_replies();
    });
  }

  void send_kept_request() {
    stream_->write(*request_, [stream = stream_](bool written) {
      if (written) stream->end_writes();
    });
  }

  void pump_requests() {
    call_->read([self = hold(this)](const std::optional<std::string>& request) {
      if (!request) return self->stream_->end_writes();
      self->stream_->write(*request, [self](bool written) {
        if (written) self->pump_requests();
      });
    });
  }

  void pump_replies() {
    stream_->read([self = hold(this)](std::optional<std::string> reply) {
      if (!reply) return self->end();
      self->repeatable_ = false;
      pin_images(self->context_.settings, self->options_.method, *reply);
      self->call_->write(*reply, [self](bool written) {
        if (written) self->pump_replies();
      });
    });
  }

  void end() {
    stream_->finish([self = hold(this)](const rpc::Status& status) {
      if (self->repeatable_ && runtime::is_away(status)) return self->wait_and_resend();
      if (status.disconnected) return self->finish_away();
      self->finish(status);
    });
  }

  void cancel() override {
    if (stream_) stream_->cancel();
  }

  std::shared_ptr<rpc::OutgoingStream> stream_;
  // Until the caller has part of the answer, or a method we do not know may have arrived.
  bool repeatable_ = true;
};

}  // namespace

void relay(RelayContext& context, const std::shared_ptr<rpc::IncomingCall>& call) {
  const std::string& method = call->method();
  if (method == methods::image_status || method == methods::image_fs_info ||
      method == methods::list_images || method == methods::remove_image) {
    std::make_shared<UnaryRelay>(context, call)->start(true);
  } else {
    std::make_shared<StreamRelay>(context, call)->start(method == methods::stream_images);
  }
}

}  // namespace pulld::server
