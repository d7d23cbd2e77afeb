#pragma once

#include <memory>
#include <string_view>

#include "pulld/base/units.hpp"

namespace spdlog {
class async_logger;
namespace details {
class thread_pool;
}
}  // namespace spdlog

namespace pulld::telemetry {

// Hands finished lines to spdlog's thread, so that a reader of standard error who stops blocks
// nobody else. Never destroy it: spdlog would wait for that thread, which may be stuck in a write.
class LogOutput {
 public:
  LogOutput();

  // Drops the line, and returns false, if too much is waiting to be written.
  bool write(std::string_view line);
  // Waits until all lines are written, or for `patience`.
  void flush(Duration patience);

 private:
  class Sink;

  std::shared_ptr<Sink> sink_;
  std::shared_ptr<spdlog::details::thread_pool> thread_;
  std::shared_ptr<spdlog::async_logger> logger_;
};

}  // namespace pulld::telemetry
