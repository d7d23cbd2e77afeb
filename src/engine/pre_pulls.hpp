#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "pulld/engine/engine.hpp"

namespace pulld::engine {

// Keeps one caller for each configured image, until it is pulled or refused.
class PrePulls {
 public:
  struct Host {
    std::function<scheduler::CallerId(Submission, rpc::Respond)> submit;
    std::function<void(scheduler::CallerId)> withdraw;
  };

  explicit PrePulls(Host host) : host_{std::move(host)} {}

  // Leaves the pulls of these images alone, starts the others, and withdraws the rest.
  void want(const std::vector<std::string>& images);

 private:
  void answered(const std::string& image, const rpc::Reply& reply);

  Host host_;
  std::map<std::string, scheduler::CallerId> wanted_;
};

}  // namespace pulld::engine
