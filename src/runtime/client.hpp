#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/rpc/channel.hpp"

namespace boost::asio {
class io_context;
}

namespace pulld::runtime {

inline rpc::Deadline within(Duration time) {
  return rpc::Deadline::clock::now() + time;
}

// Makes pulld's own calls to the runtime.
class Client {
 public:
  using StreamDone = std::function<void(rpc::Status, std::vector<std::string> messages)>;

  Client(boost::asio::io_context& io, rpc::Poller& poller) : io_{io}, channel_{poller} {}

  // Runs after each call() that meets its deadline.
  void on_timeout(std::function<void()> timed_out) { timed_out_ = std::move(timed_out); }

  rpc::Cancel call(const rpc::CallOptions& options,
                   const std::shared_ptr<const std::string>& request, rpc::Respond done);
  rpc::Cancel call(const rpc::CallOptions& options, const std::string& request, rpc::Respond done);
  // For a call with one request and a short stream of replies.
  void collect(const rpc::CallOptions& options, const std::string& request, StreamDone done);

  // From now on, calls are not sent and do not call back.
  void fall_silent() { silent_ = true; }

  // Runs the task later, once the caller has returned.
  void defer(std::function<void()> task);

  rpc::Channel& channel() { return channel_; }

 private:
  boost::asio::io_context& io_;
  rpc::Channel channel_;
  std::function<void()> timed_out_;
  bool silent_ = false;
};

}  // namespace pulld::runtime
