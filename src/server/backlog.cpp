#include "backlog.hpp"

#include <malloc.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <utility>

namespace pulld::server {
namespace {

constexpr std::size_t worth_trimming = 1'000;

}  // namespace

void Backlog::add(std::function<void()> task) {
  tasks_.push_back(std::move(task));
  longest_ = std::max(longest_, tasks_.size());
  if (tasks_.size() == 1) post_next();
}

void Backlog::post_next() {
  boost::asio::post(io_, [this] {
    tasks_.front()();
    tasks_.pop_front();
    if (!tasks_.empty()) return post_next();
    // On a busy node a long backlog of hang-ups frees its memory after rpc has trimmed the heap.
    if (std::exchange(longest_, 0) >= worth_trimming) ::malloc_trim(0);
  });
}

}  // namespace pulld::server
