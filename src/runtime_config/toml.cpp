#include "pulld/runtime_config/toml.hpp"

#include <fmt/core.h>

#include <stdexcept>

namespace pulld::runtime_config {

toml::table parse_toml(const std::string& text, const std::string& path) {
  try {
    return toml::parse(text, path);
  } catch (const toml::parse_error& error) {
    throw std::runtime_error(
        fmt::format("{}:{}: {}", path, error.source().begin.line, error.description()));
  }
}

toml::table read_toml(const Tree& node, const std::string& path) {
  return parse_toml(node.read(path).value_or(""), path);
}

void merge(toml::table& into, const toml::table& from, int depth) {
  for (const auto& [key, value] : from) {
    toml::table* existing = into[key].as_table();
    if (depth > 0 && existing != nullptr && value.is_table()) {
      merge(*existing, *value.as_table(), depth - 1);
    } else {
      into.insert_or_assign(key, value);
    }
  }
}

}  // namespace pulld::runtime_config
