#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <utility>

namespace pulld::daemon {

// Writes messages to a stream in order, as that takes only one at a time.
class Outbox : public std::enable_shared_from_this<Outbox> {
 public:
  using Write = std::function<void(const std::string&, std::function<void(bool written)>)>;

  explicit Outbox(Write write) : write_{std::move(write)} {}

  void send(std::string message) {
    if (!write_) return;
    waiting_.push_back(std::move(message));
    if (waiting_.size() == 1) write_next();
  }

  // Takes no more messages, and calls back when no write is under way.
  void close(std::function<void()> closed) {
    write_ = nullptr;
    if (waiting_.empty()) return closed();
    closed_ = std::move(closed);
  }

 private:
  void write_next() {
    write_(waiting_.front(), [self = shared_from_this()](bool written) {
      self->waiting_.pop_front();
      if (!written) self->write_ = nullptr;
      if (!self->write_) self->waiting_.clear();
      if (!self->waiting_.empty()) return self->write_next();
      if (self->closed_) std::exchange(self->closed_, nullptr)();
    });
  }

  Write write_;
  std::deque<std::string> waiting_;  // The first is being written.
  std::function<void()> closed_;
};

}  // namespace pulld::daemon
