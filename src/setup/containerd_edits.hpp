#pragma once

#include <string>
#include <vector>

#include "runtime.hpp"

namespace pulld::setup {

struct ContainerdSetting {
  std::vector<std::string> table;  // Such as {"plugins", NAME, "registry"}.
  std::string key;
  std::string value;  // As TOML.

  [[nodiscard]] std::string line() const { return key + " = " + value; }
  [[nodiscard]] std::string header() const;
};

// Plans the edit that gives the key its value. If setup cannot make one that lasts, a note says
// what to do instead, and the result is false.
bool set_in_containerd(Plan& plan, const Runtime& runtime, const ContainerdSetting& setting);

}  // namespace pulld::setup
