#include "movable_call.hpp"

#include <utility>

namespace pulld::server {

struct MovableCall::Shared {
  std::shared_ptr<rpc::IncomingCall> call;
  bool repeatable = false;     // And has none of its answer yet.
  std::function<void()> over;  // Takes it off the list. Empty afterwards.
  int turn = 0;                // Counts the moves.
  bool read_begun = false;
  std::shared_ptr<const std::string> request;
  // The present handler's callbacks. They keep that alive, and it keeps this alive.
  std::function<void(std::optional<std::string>)> reader;
  std::function<void()> cancelled;

  void end() {
    reader = nullptr;
    cancelled = nullptr;
    if (over) std::exchange(over, nullptr)();
  }
};

MovableCall::MovableCall(std::shared_ptr<Shared> shared)
    : shared_{std::move(shared)}, turn_{shared_->turn} {}

bool MovableCall::is_current() const {
  return turn_ == shared_->turn && shared_->over;
}

const std::string& MovableCall::method() const {
  return shared_->call->method();
}

const rpc::Headers& MovableCall::headers() const {
  return shared_->call->headers();
}

rpc::Deadline MovableCall::deadline() const {
  return shared_->call->deadline();
}

int MovableCall::connection() const {
  return shared_->call->connection();
}

void MovableCall::on_cancel(std::function<void()> cancelled) {
  if (is_current()) shared_->cancelled = std::move(cancelled);
}

void MovableCall::read(std::function<void(std::optional<std::string>)> done) {
  if (!is_current()) return;
  if (!shared_->repeatable) return shared_->call->read(std::move(done));
  if (shared_->request) return done(*shared_->request);
  shared_->reader = std::move(done);
  if (std::exchange(shared_->read_begun, true)) return;
  shared_->call->read([shared = shared_](std::optional<std::string> request) {
    if (request) shared->request = std::make_shared<const std::string>(*request);
    shared->read_begun = false;
    if (shared->reader) std::exchange(shared->reader, nullptr)(std::move(request));
  });
}

void MovableCall::write(const std::string& message, std::function<void(bool)> done) {
  if (!is_current()) return;
  shared_->repeatable = false;
  shared_->call->write(message, std::move(done));
}

void MovableCall::finish(const rpc::Status& status) {
  if (!is_current()) return;
  shared_->call->finish(status);
  end();
}

void MovableCall::respond(const rpc::Reply& reply) {
  if (!is_current()) return;
  shared_->call->respond(reply);
  end();
}

// Ending the call can drop the last owner of this object, so the state needs another.
void MovableCall::end() {
  const std::shared_ptr<Shared> shared = shared_;
  shared->end();
}

bool MovableCall::can_move() const {
  return is_current() && shared_->repeatable;
}

std::shared_ptr<MovableCall> MovableCall::move() {
  ++shared_->turn;
  shared_->reader = nullptr;
  if (shared_->cancelled) std::exchange(shared_->cancelled, nullptr)();
  return std::make_shared<MovableCall>(shared_);
}

std::shared_ptr<const std::string> MovableCall::request() const {
  return shared_->request;
}

void MovableCall::share_request(std::shared_ptr<const std::string> copy) {
  shared_->request = std::move(copy);
}

std::shared_ptr<MovableCall> OpenCalls::add(std::shared_ptr<rpc::IncomingCall> call,
                                            bool repeatable) {
  const std::uint64_t number = ++added_;
  const auto shared = std::make_shared<MovableCall::Shared>(MovableCall::Shared{
      .call = std::move(call), .repeatable = repeatable, .over = [this, number] {
        calls_.erase(number);
      }});
  calls_.emplace(number, shared);
  shared->call->on_cancel([weak = std::weak_ptr{shared}] {
    const auto open = weak.lock();
    if (!open) return;
    const auto cancelled = std::move(open->cancelled);
    open->end();
    if (cancelled) cancelled();
  });
  return std::make_shared<MovableCall>(shared);
}

std::vector<std::shared_ptr<MovableCall>> OpenCalls::all() const {
  std::vector<std::shared_ptr<MovableCall>> calls;
  calls.reserve(calls_.size());
  for (const auto& entry : calls_) calls.push_back(std::make_shared<MovableCall>(entry.second));
  return calls;
}

}  // namespace pulld::server
