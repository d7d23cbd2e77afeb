#pragma once

#include <variant>

#include "pulld/config/load.hpp"

namespace pulld::daemon {

struct Options {
  config::Sources sources;
  bool check_config = false;
};

// Help, the version or a usage error has been printed.
struct Exit {
  int code;
};

std::variant<Options, Exit> parse_command_line(int argc, const char* const* argv);

}  // namespace pulld::daemon
