#pragma once

#include <memory>

namespace boost::asio {
class io_context;
}

namespace pulld::rpc {

class Completions;

// The thread that waits on gRPC's completion queue and posts each result to Asio. Everything else
// in this folder is used on the Asio thread, and calls back on it.
//
// Make it before any other thread, as it sets an environment variable for gRPC. Destroy it after
// every Channel and Server, and do not run the io_context afterwards.
class Poller {
 public:
  explicit Poller(boost::asio::io_context& io);
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  // Cancels the calls that are left. Their callbacks do not run.
  ~Poller();

  // For this folder's sources.
  Completions& completions() { return *completions_; }

 private:
  std::unique_ptr<Completions> completions_;
};

}  // namespace pulld::rpc
