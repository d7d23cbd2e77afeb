#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/runtime/open_attempt.hpp"

namespace pulld::engine {

// What one pulld's engine leaves to the next in a hand-over. The callers come again by themselves.
struct Unfinished {
  struct Caller {
    std::shared_ptr<const std::string> request;
    bool served = false;  // The attempt's result is its answer.
  };

  struct Pull {
    std::shared_ptr<runtime::OpenAttempt> attempt;
    std::vector<Caller> callers;
  };

  std::vector<Pull> running;
  std::vector<runtime::PullLease> leases;
  Duration paused_for{};  // What is left of an operator's pause.
};

}  // namespace pulld::engine
