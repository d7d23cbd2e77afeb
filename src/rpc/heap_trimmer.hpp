#pragma once

#include <malloc.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <cstddef>

#include "pulld/base/units.hpp"

namespace pulld::rpc {

// Returns memory to the system after a burst of calls. By itself, glibc returns only the top of its
// heap, which one small allocation can hold in place.
class HeapTrimmer {
 public:
  explicit HeapTrimmer(boost::asio::io_context& io) : timer_{io} {}

  void allocated(std::size_t bytes) {
    in_use_ += bytes;
    peak_ = std::max(peak_, in_use_);
  }

  void freed(std::size_t bytes) {
    in_use_ -= bytes;
    if (peak_ - in_use_ < std::max(in_use_, worth_trimming)) return;
    peak_ = in_use_;
    timer_.expires_after(delay);
    timer_.async_wait([](boost::system::error_code cancelled) {
      if (!cancelled) ::malloc_trim(0);
    });
  }

 private:
  static constexpr std::size_t worth_trimming = 4 * mebibyte;
  // The rest of pulld needs a moment to let go of what it held for those calls.
  static constexpr Duration delay = std::chrono::seconds{3};

  boost::asio::steady_timer timer_;
  std::size_t in_use_ = 0;
  std::size_t peak_ = 0;  // Since the last trim was scheduled.
};

}  // namespace pulld::rpc
