#include "client.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <utility>

namespace pulld::runtime {
namespace {

// Sends one request, and gathers the stream of replies.
class Collector : public std::enable_shared_from_this<Collector> {
 public:
  Collector(std::shared_ptr<rpc::OutgoingStream> stream, Client::StreamDone done)
      : stream_{std::move(stream)}, done_{std::move(done)} {}

  void start(const std::string& request) {
    stream_->start([self = shared_from_this(), request](bool started) {
      if (!started) return self->finish();
      self->stream_->write(request, [self](bool written) {
        if (written) self->stream_->end_writes();
        self->read();
      });
    });
  }

 private:
  void read() {
    stream_->read([self = shared_from_this()](std::optional<std::string> message) {
      if (!message) return self->finish();
      self->messages_.push_back(std::move(*message));
      self->read();
    });
  }

  void finish() {
    stream_->finish([self = shared_from_this()](rpc::Status status) {
      self->done_(std::move(status), std::move(self->messages_));
    });
  }

  std::shared_ptr<rpc::OutgoingStream> stream_;
  Client::StreamDone done_;
  std::vector<std::string> messages_;
};

}  // namespace

rpc::Cancel Client::call(const rpc::CallOptions& options,
                         const std::shared_ptr<const std::string>& request, rpc::Respond done) {
  return call(options, *request, std::move(done));
}

rpc::Cancel Client::call(const rpc::CallOptions& options, const std::string& request,
                         rpc::Respond done) {
  if (silent_) return [] {};
  const bool has_deadline = options.deadline != rpc::no_deadline;
  return channel_.call(
      options, request, [this, has_deadline, done = std::move(done)](rpc::Reply reply) {
        if (has_deadline && reply.status.code == rpc::Code::deadline_exceeded && timed_out_)
          timed_out_();
        done(std::move(reply));
      });
}

void Client::collect(const rpc::CallOptions& options, const std::string& request, StreamDone done) {
  if (silent_) return;
  std::make_shared<Collector>(channel_.open(options), std::move(done))->start(request);
}

void Client::defer(std::function<void()> task) {
  boost::asio::post(io_, std::move(task));
}

}  // namespace pulld::runtime
