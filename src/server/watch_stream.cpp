#include "watch_stream.hpp"

#include <optional>
#include <utility>

#include "pulld/base/limits.hpp"

namespace pulld::server {

void WatchStream::serve(const std::shared_ptr<rpc::IncomingCall>& call) {
  end("another pulld-watch has connected");
  const auto stream = current_ = std::make_shared<Stream>(Stream{call});
  call->on_cancel([this, weak = std::weak_ptr{stream}] {
    if (current_ && current_ == weak.lock()) end("hung up");
  });
  read(stream);
  // A message that finds no room is dropped, and the stream ends when its reader next moves.
  session_.open([stream](std::string message) {
    if (stream->outbox.size() == limits::watch_backlog) {
      stream->ending = {rpc::Code::resource_exhausted, "pulld: too many messages are unread"};
      return;
    }
    stream->outbox.push_back(std::move(message));
    if (stream->outbox.size() == 1) write(stream);
  });
}

void WatchStream::end(const std::string& reason) {
  const StreamPtr stream = std::exchange(current_, nullptr);
  if (!stream) return;
  session_.close();
  stream->ending = {rpc::Code::unavailable, "pulld: " + reason};
  if (stream->outbox.empty()) stream->call->finish(stream->ending);
}

void WatchStream::read(const StreamPtr& stream) {
  stream->call->read([this, stream](const std::optional<std::string>& message) {
    if (stream != current_) return;
    if (!message) return end("the stream is over");
    session_.receive(*message);
    read(stream);
  });
}

void WatchStream::write(const StreamPtr& stream) {
  stream->call->write(stream->outbox.front(), [stream](bool written) {
    stream->outbox.pop_front();
    if (!written || !stream->ending.ok()) return stream->call->finish(stream->ending);
    if (!stream->outbox.empty()) write(stream);
  });
}

}  // namespace pulld::server
