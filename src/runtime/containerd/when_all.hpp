#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

namespace pulld::runtime {

// Joins calls that run side by side. The result runs `then` when it is called for the `count`th
// time.
inline std::function<void()> when_all(std::size_t count, std::function<void()> then) {
  return [left = std::make_shared<std::size_t>(count), then = std::move(then)] {
    if (--*left == 0) then();
  };
}

}  // namespace pulld::runtime
