#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "pulld/rpc/channel.hpp"
#include "pulld/rpc/server.hpp"
#include "pulld/runtime/timer.hpp"

namespace pulld::server {

// See proto/hand_over.proto.
inline constexpr std::string_view barrier_method = "/pulld.hand_over.v1.HandOver/Barrier";

// Passes calls on to the pulld that has taken over, and its answers back.
class Forwarder {
 public:
  Forwarder(boost::asio::io_context& io, rpc::Poller& poller, std::string socket);

  // A repeatable call outlasts a crash of that pulld: it waits for the next, and is made again.
  void forward(std::shared_ptr<rpc::IncomingCall> call, bool repeatable);
  // Calls back once that pulld has queued the pulls that were forwarded so far.
  void send_barrier(std::function<void()> passed);
  // Answers every call, now and from now on.
  void shut_down();

 private:
  class Call;

  void send_in_turn(std::uint64_t number);
  void send_next();
  void repeat_later(std::uint64_t number);

  rpc::Channel channel_;
  std::string socket_;
  std::map<std::uint64_t, std::shared_ptr<Call>> calls_;  // In order of arrival.
  std::uint64_t calls_seen_ = 0;
  std::set<std::uint64_t> to_send_;
  bool sending_ = false;
  runtime::Timer reconnect_timer_;
  bool stopped_ = false;
};

}  // namespace pulld::server
