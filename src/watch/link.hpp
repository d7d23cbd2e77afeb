#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "pulld/rpc/channel.hpp"
#include "pulld/runtime/timer.hpp"

namespace pulld::watch {

// The stream to pulld, opened again whenever it ends.
class Link {
 public:
  struct Handlers {
    std::function<void()> opened;
    std::function<void()> closed;
    std::function<void(const std::string&)> received;
    std::function<std::optional<std::string>()> next_message;
  };

  Link(boost::asio::io_context& io, rpc::Poller& poller, std::string socket, Handlers handlers);

  void start() { open(); }
  // Call it when next_message has something to give.
  void flush();
  // Ends the present stream.
  void reset();

 private:
  using Stream = std::shared_ptr<rpc::OutgoingStream>;

  void open();
  void read(const Stream& stream);
  void finish(const Stream& stream);

  std::string socket_;
  Handlers handlers_;
  rpc::Channel channel_;
  runtime::Timer timer_;
  Stream stream_;  // Only while it is open.
  bool writing_ = false;
  std::optional<rpc::Code> logged_failure_;
};

}  // namespace pulld::watch
