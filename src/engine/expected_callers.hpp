#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pulld/engine/unfinished.hpp"

namespace pulld::engine {

// The callers whose attempts the pulld before this one left running. Each is known by its request.
class ExpectedCallers {
 public:
  struct Claim {
    std::shared_ptr<runtime::OpenAttempt> attempt;  // Only for the first of its callers.
    bool served = false;
  };

  ExpectedCallers() = default;
  explicit ExpectedCallers(std::vector<Unfinished::Pull> pulls) : pulls_{std::move(pulls)} {
    for (Unfinished::Pull& pull : pulls_) {
      for (const Unfinished::Caller& caller : pull.callers) {
        expected_.emplace(*caller.request, Expected{&pull, caller.served});
      }
    }
  }
  ExpectedCallers(ExpectedCallers&&) = default;
  // The attempts that nobody has claimed are stopped.
  ExpectedCallers& operator=(ExpectedCallers&&) = default;

  // Those that nobody has claimed yet.
  [[nodiscard]] int attempts() const {
    return static_cast<int>(
        std::ranges::count_if(pulls_, [](const auto& pull) { return pull.attempt != nullptr; }));
  }
  [[nodiscard]] bool has_attempts() const { return attempts() > 0; }

  // The pulls whose attempts nobody has claimed.
  std::vector<Unfinished::Pull> take_unclaimed() {
    expected_.clear();
    std::erase_if(pulls_, [](const auto& pull) { return pull.attempt == nullptr; });
    return std::exchange(pulls_, {});
  }

  // Empty for any other caller.
  Claim claim(std::string_view request) {
    const auto found = expected_.lower_bound(request);
    if (found == expected_.end() || found->first != request) return {};
    const Expected caller = expected_.extract(found).mapped();
    return {std::move(caller.pull->attempt), caller.served};
  }

 private:
  struct Expected {
    Unfinished::Pull* pull;
    bool served;
  };

  std::vector<Unfinished::Pull> pulls_;
  std::multimap<std::string_view, Expected> expected_;
};

}  // namespace pulld::engine
