#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/engine/unfinished.hpp"
#include "pulld/rpc/server.hpp"

namespace pulld::daemon {

class Outbox;

inline constexpr std::string_view take_over_method = "/pulld.hand_over.v1.HandOver/TakeOver";

// The old process's end of the stream in proto/hand_over.proto. The io_context must not run once
// this is destroyed.
class Successor {
 public:
  struct Listener {
    std::function<void()> may_unlock;  // After send(): it has it all, or is gone.
    std::function<void()> stopping;
  };

  Successor(std::shared_ptr<rpc::IncomingCall> call, Listener listener);

  // Keeps each attempt open until it ends, or the successor stops it or is gone.
  void send(const engine::Unfinished& unfinished, const std::vector<pid_t>& kubelets);
  // No more callers of those attempts are on their way.
  void tell_forwarded();
  [[nodiscard]] bool has_attempts() const { return !attempts_.empty(); }
  [[nodiscard]] bool is_connected() const { return connected_; }
  void close();

 private:
  void read();
  void hold(std::uint64_t id, const std::shared_ptr<runtime::OpenAttempt>& attempt);

  std::shared_ptr<rpc::IncomingCall> call_;
  Listener listener_;
  std::shared_ptr<Outbox> outbox_;
  std::map<std::uint64_t, std::shared_ptr<runtime::OpenAttempt>> attempts_;
  bool connected_ = true;
  bool sent_ = false;
};

}  // namespace pulld::daemon
