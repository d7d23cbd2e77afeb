#pragma once

#include <cstddef>
#include <deque>
#include <functional>

namespace boost::asio {
class io_context;
}

namespace pulld::server {

// Runs tasks in order, one for each turn of the event loop. However many wait here, other work on
// the loop waits for one of them at most.
class Backlog {
 public:
  explicit Backlog(boost::asio::io_context& io) : io_{io} {}

  void add(std::function<void()> task);

 private:
  void post_next();

  boost::asio::io_context& io_;
  std::deque<std::function<void()>> tasks_;
  std::size_t longest_ = 0;  // Since it was last empty.
};

}  // namespace pulld::server
