#pragma once

#include <toml++/toml.h>

#include <string>

#include "pulld/base/tree.hpp"

namespace pulld::runtime_config {

// Both throw std::runtime_error, with the path and the line. A missing file is empty.
toml::table parse_toml(const std::string& text, const std::string& path);
toml::table read_toml(const Tree& node, const std::string& path);

// Tables are merged down to `depth`; below it they replace one another.
void merge(toml::table& into, const toml::table& from, int depth = 100);

}  // namespace pulld::runtime_config
