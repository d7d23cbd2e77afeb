#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "pulld/engine/engine.hpp"
#include "pulld/rpc/server.hpp"

namespace pulld::server {

// Carries the messages of pulld-watch's stream. A new call ends the one before it.
class WatchStream {
 public:
  static constexpr std::string_view method = "/pulld.admin.v1.Admin/Watch";

  explicit WatchStream(engine::WatchSession& session) : session_{session} {}

  void serve(const std::shared_ptr<rpc::IncomingCall>& call);
  void end(const std::string& reason);

 private:
  struct Stream {
    std::shared_ptr<rpc::IncomingCall> call;
    std::deque<std::string> outbox;  // The first is being written.
    rpc::Status ending;              // Not ok once the stream is to end.
  };
  using StreamPtr = std::shared_ptr<Stream>;

  void read(const StreamPtr& stream);
  static void write(const StreamPtr& stream);

  engine::WatchSession& session_;
  StreamPtr current_;
};

}  // namespace pulld::server
