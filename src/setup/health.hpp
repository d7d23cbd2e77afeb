#pragma once

#include <string>

#include "services.hpp"

// Whether the node works after a restart. Each throws std::runtime_error with the cause if not.
namespace pulld::setup {

class Health {
 public:
  Health(const Services& services, const Environment& environment, std::string socket)
      : services_{services}, environment_{environment}, socket_{std::move(socket)} {}

  // The unit runs, and an image call goes through pulld to the runtime.
  void await_runtime(const std::string& unit) const;
  // The unit runs, and stays up for a few seconds.
  void await_steady(const std::string& unit) const;
  // The same, after it has made an image call to pulld.
  void await_kubelet(const std::string& unit) const;

  // Gives the kubelet the time between two of its image calls to become connected, or to go.
  bool kubelet_is(bool connected) const;

 private:
  void settle(const std::string& unit, const std::string& invocation) const;
  void require_same_run(const std::string& unit, const std::string& invocation) const;

  const Services& services_;
  const Environment& environment_;
  std::string socket_;
};

}  // namespace pulld::setup
