#pragma once

#include <stdexcept>
#include <string>

namespace pulld::ctl {

enum class Exit { ok, failed, usage, unreachable };

// Ends a command with a message and an exit code.
class Failure : public std::runtime_error {
 public:
  Failure(Exit code, const std::string& message) : std::runtime_error{message}, code_{code} {}

  [[nodiscard]] Exit code() const { return code_; }

 private:
  Exit code_;
};

}  // namespace pulld::ctl
