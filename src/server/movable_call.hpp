#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pulld/rpc/server.hpp"

namespace pulld::server {

// A call as one handler sees it. Until it has any of its answer, it can be moved to another
// handler, which then reads the request again.
class MovableCall final : public rpc::IncomingCall {
 public:
  struct Shared;

  explicit MovableCall(std::shared_ptr<Shared> shared);

  [[nodiscard]] const std::string& method() const override;
  [[nodiscard]] const rpc::Headers& headers() const override;
  [[nodiscard]] rpc::Deadline deadline() const override;
  [[nodiscard]] int connection() const override;
  void on_cancel(std::function<void()> cancelled) override;
  void read(std::function<void(std::optional<std::string>)> done) override;
  void write(const std::string& message, std::function<void(bool)> done) override;
  void finish(const rpc::Status& status) override;
  void respond(const rpc::Reply& reply) override;

  [[nodiscard]] bool can_move() const;
  // Returns the call for its next handler. This one's hears of a hang-up, and whatever it does from
  // then on has no effect.
  [[nodiscard]] std::shared_ptr<MovableCall> move();
  // Null until it has been read.
  [[nodiscard]] std::shared_ptr<const std::string> request() const;
  // Keeps this equal copy of the request in place of its own, to save the memory.
  void share_request(std::shared_ptr<const std::string> copy);

 private:
  [[nodiscard]] bool is_current() const;
  void end();

  std::shared_ptr<Shared> shared_;
  int turn_;
};

// The calls that have no answer yet. The io_context must not run once this is destroyed.
class OpenCalls {
 public:
  // Only a repeatable call can move. It has exactly one request.
  std::shared_ptr<MovableCall> add(std::shared_ptr<rpc::IncomingCall> call, bool repeatable);

  // In order of arrival.
  [[nodiscard]] std::vector<std::shared_ptr<MovableCall>> all() const;
  [[nodiscard]] std::size_t size() const { return calls_.size(); }

 private:
  std::map<std::uint64_t, std::shared_ptr<MovableCall::Shared>> calls_;
  std::uint64_t added_ = 0;
};

}  // namespace pulld::server
