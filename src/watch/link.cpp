#include "link.hpp"

#include <utility>

#include "pulld/telemetry/log.hpp"

namespace pulld::watch {
namespace {

namespace log = telemetry::log;

constexpr Duration delay_while_away = std::chrono::milliseconds{250};
// pulld is there but turned the stream down: it is too old, or has another pulld-watch.
constexpr Duration delay_after_refusal = std::chrono::seconds{5};
// A stream that is turned down opens first, so only one that lasts is worth a line in the log.
constexpr Duration settling_time = std::chrono::seconds{1};

}  // namespace

Link::Link(boost::asio::io_context& io, rpc::Poller& poller, std::string socket, Handlers handlers)
    : socket_{std::move(socket)}, handlers_{std::move(handlers)}, channel_{poller}, timer_{io} {}

void Link::flush() {
  if (!stream_ || writing_) return;
  const auto message = handlers_.next_message();
  if (!message) return;
  writing_ = true;
  stream_->write(*message, [this, stream = stream_](bool written) {
    // After a failure the read ends too, and that is where the stream is given up.
    if (stream != stream_ || !written) return;
    writing_ = false;
    flush();
  });
}

void Link::reset() {
  if (stream_) stream_->cancel();
}

void Link::open() {
  // A fresh channel has no back-off of its own.
  channel_.connect(socket_);
  const Stream stream = channel_.open({.method = "/pulld.admin.v1.Admin/Watch"});
  stream->start([this, stream](bool started) {
    if (!started) {
      finish(stream);
      return;
    }
    stream_ = stream;
    writing_ = false;
    timer_.after(settling_time, [this] {
      logged_failure_.reset();
      log::info("connected to pulld", {{"socket", socket_}});
    });
    handlers_.opened();
    read(stream);
    flush();
  });
}

void Link::read(const Stream& stream) {
  stream->read([this, stream](const std::optional<std::string>& message) {
    if (message) {
      handlers_.received(*message);
      read(stream);
      return;
    }
    stream_.reset();
    timer_.cancel();
    handlers_.closed();
    finish(stream);
  });
}

void Link::finish(const Stream& stream) {
  stream->finish([this](const rpc::Status& status) {
    if (std::exchange(logged_failure_, status.code) != status.code) {
      log::warning("not connected to pulld", {{"socket", socket_}, {"why", status.message}});
    }
    const bool refused = status.code == rpc::Code::unimplemented ||
                         status.code == rpc::Code::aborted ||
                         status.code == rpc::Code::permission_denied;
    timer_.after(refused ? delay_after_refusal : delay_while_away, [this] { open(); });
  });
}

}  // namespace pulld::watch
