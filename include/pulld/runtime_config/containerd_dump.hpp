#pragma once

#include "pulld/runtime_config/containerd.hpp"
#include "pulld/runtime_config/toml.hpp"

// containerd's settings as one table, laid out as `containerd config dump` prints them.
namespace pulld::runtime_config {

// What that version would print for these files, less its defaults. Throws std::runtime_error
// where it would fail to load them.
toml::table predict_dump(const Tree& node, const ContainerdFiles& files, Version version);

// Adds what the plugins decide as they start, which no dump shows.
ContainerdConfig interpret_dump(const toml::table& dump, Version version);

}  // namespace pulld::runtime_config
