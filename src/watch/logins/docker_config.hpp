#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "../result.hpp"
#include "keyring.hpp"

namespace pulld::watch {

enum class DockerFormat {
  config_json,  // The logins are under "auths".
  dockercfg,    // They are at the top.
};

Result<Keyring> parse_docker_config(std::string_view text, DockerFormat format);

// A Secret as the API server sends it. One of another type has no logins.
Result<Keyring> parse_pull_secret(std::string_view text);

// Where the kubelet looks for the node's Docker config, in its order.
std::vector<std::string> docker_config_paths(const std::string& root_dir, const std::string& home);

// The logins of the first file that is valid. It fails only if there are files and none is.
Result<Keyring> read_node_logins(const std::vector<std::string>& paths);

}  // namespace pulld::watch
