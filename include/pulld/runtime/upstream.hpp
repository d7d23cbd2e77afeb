#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "pulld/rpc/channel.hpp"
#include "pulld/runtime/runtime.hpp"

namespace pulld::runtime {

// The connection to the runtime, for those who send it calls of their own or report on it.
class Upstream {
 public:
  virtual ~Upstream() = default;

  [[nodiscard]] virtual const Backend& backend() const = 0;
  // Usable while backend().state.reachable.
  virtual rpc::Channel& channel() = 0;
  // Calls back once, the next time that the runtime becomes reachable, unless it is cancelled.
  virtual rpc::Cancel when_reachable(std::function<void()> reachable) = 0;

  // Changes whenever the connection is given up.
  [[nodiscard]] virtual std::uint64_t epoch() const = 0;
  // Gives up the connection of that epoch, if it is still in use, and starts to reconnect.
  virtual void lose(std::uint64_t epoch, const std::string& reason) = 0;

  // Finds out whether the runtime still answers, and updates backend().
  virtual void check_health() = 0;
  // The same, and calls back when backend() is up to date. That is at once if the runtime is known
  // to be away or hung, and otherwise within a few seconds.
  virtual void after_health_check(std::function<void()> checked) = 0;
};

}  // namespace pulld::runtime
