#include "backlog.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <utility>

namespace pulld::server {

void Backlog::add(std::function<void()> task) {
  tasks_.push_back(std::move(task));
  if (tasks_.size() == 1) post_next();
}

void Backlog::post_next() {
  boost::asio::post(io_, [this] {
    tasks_.front()();
    tasks_.pop_front();
    if (!tasks_.empty()) post_next();
  });
}

}  // namespace pulld::server
