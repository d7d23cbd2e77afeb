#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/runtime_config/crio.hpp"

namespace pulld::runtime {

// The node's registries.conf, which is read again at most once a second.
class ShortNameCache {
 public:
  // Empty if the files cannot be read.
  [[nodiscard]] std::vector<image::Reference> resolve(std::string_view name);

 private:
  std::optional<runtime_config::ShortNames> names_;
  std::optional<Instant> read_at_;
};

}  // namespace pulld::runtime
