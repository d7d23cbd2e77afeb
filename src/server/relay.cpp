#include "relay.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "pinning.hpp"
#include "proto/cri.pb.h"
#include "pulld/base/limits.hpp"
#include "pulld/engine/refusals.hpp"
#include "pulld/runtime/classify.hpp"
#include "pulld/runtime/methods.hpp"
#include "pulld/runtime/timer.hpp"
#include "trace_headers.hpp"

namespace pulld::server {
namespace {

namespace methods = runtime::methods;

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
    if (!is_known) return send_when_reachable();
    call_->read([self = shared_from_this()](std::optional<std::string> request) {
      if (!request) return self->finish(engine::refusals::no_request().status);
      self->request_ = std::move(request);
      self->send_when_reachable();
    });
  }

 protected:
  virtual void send() = 0;
  virtual void cancel() = 0;

  // The runtime went away, or is still starting.
  void resend_after(const rpc::Status& status) {
    context_.upstream.lose(epoch_, status.message);
    send_when_reachable();
  }

  void edit(std::string& reply) const {
    context_.private_images.hide(options_.method, sent_at_, reply);
    pin_images(context_.engine.settings(), context_.engine.asked_by_digest(), options_.method,
               reply);
  }

  void finish_away() {
    finish(engine::refusals::runtime_away(context_.upstream.backend().socket).status);
  }

  void finish(const rpc::Status& status) {
    call_->finish(status);
    record_end(status.code);
  }

  void record_end(rpc::Code code) {
    if (std::exchange(over_, true)) return;
    if (give_up_) give_up_->cancel();
    if (stop_waiting_) stop_waiting_();
    // The caller may have run out of patience with a runtime that hangs.
    if (code == rpc::Code::deadline_exceeded || code == rpc::Code::cancelled)
      context_.upstream.check_health();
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
  void send_when_reachable() {
    if (over_) return;
    if (!context_.upstream.backend().state.reachable) return wait_for_runtime();
    if (give_up_) give_up_->cancel();
    if (shows_images() && !context_.private_images.are_known()) {
      stop_waiting_ = context_.private_images.when_known(
          [self = shared_from_this()] { self->send_when_reachable(); });
      return;
    }
    sent_at_ = Instant::clock::now();
    epoch_ = context_.upstream.epoch();
    send();
  }

  [[nodiscard]] bool shows_images() const {
    return options_.method == methods::image_status || options_.method == methods::list_images ||
           options_.method == methods::stream_images;
  }

  // All of a call's waits share one time limit.
  void wait_for_runtime() {
    if (!give_up_) {
      give_up_.emplace(context_.io);
      give_up_at_ = Instant::clock::now() + limits::runtime_wait;
    }
    give_up_->at(give_up_at_, [self = shared_from_this()] { self->finish_away(); });
    stop_waiting_ = context_.upstream.when_reachable(
        [self = shared_from_this()] { self->send_when_reachable(); });
  }

  void hang_up() {
    const bool late = rpc::Deadline::clock::now() >= options_.deadline;
    record_end(late ? rpc::Code::deadline_exceeded : rpc::Code::cancelled);
    cancel();
  }

  Instant started_at_ = Instant::clock::now();
  Instant sent_at_;
  std::uint64_t epoch_ = 0;  // Of the connection that the call was last sent on.
  std::optional<runtime::Timer> give_up_;
  Instant give_up_at_;
  rpc::Cancel stop_waiting_;
};

// One batch of operations in each direction, which is the least that gRPC allows.
class UnaryRelay final : public Relay {
 public:
  using Relay::Relay;

 private:
  void send() override {
    cancel_ = context_.upstream.channel().call(
        options_, *request_,
        [self = hold(this)](rpc::Reply reply) { self->replied(std::move(reply)); });
  }

  void replied(rpc::Reply reply) {
    if (runtime::is_away(reply.status)) return resend_after(reply.status);
    edit(reply.body);
    cri::RemoveImageRequest removal;
    if (options_.method == methods::remove_image && reply.status.ok() &&
        removal.ParseFromString(*request_)) {
      context_.engine.note_removed(removal.image().image());
    }
    call_->respond(reply);
    record_end(reply.status.code);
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
    stream_ = context_.upstream.channel().open(options_);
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
      const bool had_images = !reply->empty();
      self->edit(*reply);
      // CRI allows no empty batch.
      if (had_images && reply->empty()) return self->pump_replies();
      self->call_->write(*reply, [self](bool written) {
        if (written) self->pump_replies();
      });
    });
  }

  void end() {
    stream_->finish([self = hold(this)](const rpc::Status& status) {
      if (self->repeatable_ && runtime::is_away(status)) return self->resend_after(status);
      if (status.disconnected) return self->finish_away();
      self->finish(status);
    });
  }

  void cancel() override {
    if (stream_) stream_->cancel();
  }

  std::shared_ptr<rpc::OutgoingStream> stream_;
  // False once the caller has part of the answer, or the runtime may have got an unknown method.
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
