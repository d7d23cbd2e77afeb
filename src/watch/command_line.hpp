#pragma once

#include <string>
#include <variant>

namespace pulld::watch {

struct Options {
  std::string kubeconfig;
  std::string node_name;  // Empty leaves it to be found out.
  std::string socket;
  std::string provider_config;
  std::string provider_bin_dir;
  std::string root_dir = "/var/lib/kubelet";
};

// The command line has been answered, or is wrong and has been explained.
struct Exit {
  int code = 0;
};

std::variant<Options, Exit> parse_command_line(int argc, const char* const* argv);

}  // namespace pulld::watch
