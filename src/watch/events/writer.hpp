#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "../api/api.hpp"
#include "../backoff.hpp"
#include "pacer.hpp"
#include "pulld/runtime/timer.hpp"

namespace pulld::watch {

// Writes events when the pacer says so, one at a time.
class EventWriter {
 public:
  EventWriter(boost::asio::io_context& io, Api& api, std::function<std::string()> node_name);

  void report(const PodName& pod, Reason reason, std::string_view message);
  void cancel(const PodName& pod) { pacer_.cancel(pod); }
  void cancel_all() { pacer_.cancel_all(); }
  void forget(const PodName& pod) { pacer_.forget(pod); }

 private:
  void write_next();
  EventPacer::Outcome judge(const EventWrite& write, const ApiReply& reply);

  Api& api_;
  std::function<std::string()> node_name_;
  EventPacer pacer_;
  runtime::Timer timer_;
  Backoff backoff_;
  bool writing_ = false;
  bool failing_ = false;
};

}  // namespace pulld::watch
