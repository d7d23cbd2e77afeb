#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime.hpp"

namespace pulld::setup {

struct ContainerdSetting {
  enum class Plugin { images, transfer };

  Plugin plugin;
  std::vector<std::string> table;  // Below the plugin's, such as {"registry"}.
  std::string key;
  std::string value;  // As TOML.

  [[nodiscard]] std::string line() const { return key + " = " + value; }
};

// Plans an edit that gives the key its value, once containerd has shown on a scratch copy that the
// edit changes nothing else. If the only files that would do are generated or read-only, it plans
// nothing, and returns sentences that say what to put where. Throws std::runtime_error if no edit
// would do.
[[nodiscard]] std::optional<std::string> set_in_containerd(Plan& plan, const Runtime& runtime,
                                                           const ContainerdSetting& setting);

}  // namespace pulld::setup
