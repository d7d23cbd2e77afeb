#include "containerd_edits.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "edits.hpp"
#include "pulld/runtime_config/toml.hpp"

namespace pulld::setup {
namespace {

using runtime_config::ContainerdFiles;
using runtime_config::merge;
using runtime_config::parse_toml;
using runtime_config::read_toml;

// Tries the places where the line can go, and takes the first that changes nothing else.
Content edit_toml(const std::string& text, const std::string& path,
                  const ContainerdSetting& setting) {
  const toml::table old = parse_toml(text, path);
  toml::table expected = old;
  merge(expected, parse_toml(setting.header() + '\n' + setting.line(), path));

  toml::node_view<const toml::node> table{&old};
  for (const std::string& name : setting.table) table = table[name];
  std::vector<std::string> candidates;
  if (const toml::node* value = table[setting.key].node()) {
    candidates.push_back(marked_edit(text, value->source().begin.line - 1, 1, {setting.line()}));
  }
  if (table) {
    candidates.push_back(marked_edit(text, table.node()->source().begin.line, 0, {setting.line()}));
  }
  candidates.push_back(
      marked_edit(text, split_lines(text).size(), 0, {setting.header(), setting.line()}));
  for (std::string& candidate : candidates) {
    try {
      if (toml::parse(candidate) == expected) return std::move(candidate);
    } catch (const toml::parse_error&) {
      continue;
    }
  }
  return std::nullopt;
}

// The last file that has a say in the setting, as an edit of any other would have no effect.
std::string deciding_file(const Tree& node, const ContainerdFiles& files,
                          const ContainerdSetting& setting, bool merges_imports) {
  std::string deciding = files.paths.front();
  for (const std::string& path : files.paths) {
    const toml::table file = read_toml(node, path);
    toml::node_view<const toml::node> table{&file};
    const bool has_plugin = table["plugins"][setting.table[1]].is_table();
    for (const std::string& name : setting.table) table = table[name];
    if (merges_imports ? table[setting.key].is_value() : has_plugin) deciding = path;
  }
  return deciding;
}

}  // namespace

std::string ContainerdSetting::header() const {
  std::string names;
  for (const std::string& name : table) {
    names += name.find('.') == std::string::npos ? name : toml_quote(name);
    if (&name != &table.back()) names += '.';
  }
  return '[' + names + ']';
}

bool set_in_containerd(Plan& plan, const Runtime& runtime, const ContainerdSetting& setting) {
  const ContainerdFiles files{plan.node, runtime.layout.config};
  std::string path = deciding_file(plan.node, files, setting, runtime.containerd.merges_imports());
  const auto by_hand = [&](const std::string& why, const std::string& where) {
    plan.notes.push_back(
        fmt::format("Setup cannot set containerd's {}: {} {}. Put {} under {} in {}.", setting.key,
                    path, why, setting.line(), setting.header(), where));
    return false;
  };

  if (path == runtime.layout.config && !runtime.layout.generated_from.empty()) {
    const auto pattern = std::ranges::find(files.import_patterns, "*.toml", name_of);
    if (!runtime.containerd.merges_imports() || pattern == files.import_patterns.end()) {
      return by_hand("is generated", runtime.layout.generated_from);
    }
    path = parent_of(*pattern) + "/pulld.toml";
  }
  std::string text = plan.node.read(path).value_or("");
  if (parse_toml(text, path).empty()) {
    text = marked_edit(text, 0, 0, {fmt::format("version = {}", files.format)});
  }
  Content edited = edit_toml(text, path, setting);
  if (!edited) return by_hand("has that table in a form that takes no new line", "that file");
  plan.write(Reader::runtime, path, std::move(*edited));
  return true;
}

}  // namespace pulld::setup
