#pragma once

#include <optional>
#include <string>

#include "pulld/runtime_config/containerd.hpp"

namespace pulld::runtime {

// The settings of the containerd at this socket, which has no call that tells them. It is empty
// unless a configuration is found that names this socket, and has not changed since it was bound.
std::optional<runtime_config::ContainerdConfig> find_containerd_config(const std::string& socket,
                                                                       const std::string& version);

}  // namespace pulld::runtime
