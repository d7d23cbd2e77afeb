#pragma once

#include <chrono>
#include <string>
#include <variant>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/config/load.hpp"

namespace pulld::daemon {

struct Options {
  config::Sources sources;
  bool check_config = false;
  bool release_leases = false;
  Duration hand_over_timeout = std::chrono::hours{1};
  std::vector<std::string> arguments;  // All of them, with the program's name.
};

// Help, the version or a usage error has been printed.
struct Exit {
  int code;
};

std::variant<Options, Exit> parse_command_line(int argc, const char* const* argv);

}  // namespace pulld::daemon
