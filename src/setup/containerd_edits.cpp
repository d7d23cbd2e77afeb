#include "containerd_edits.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <stdexcept>

#include "edits.hpp"
#include "pulld/runtime_config/toml.hpp"
#include "writable.hpp"

namespace pulld::setup {
namespace {

using runtime_config::ContainerdFiles;
using runtime_config::parse_toml;
using runtime_config::read_toml;
using Words = std::vector<std::string>;
using View = toml::node_view<const toml::node>;

// A file and a table in it, where the setting could go.
struct Place {
  std::string path;
  SettingName table;
};

SettingName table_in(const std::string& plugin, const ContainerdSetting& setting) {
  SettingName table{"plugins", plugin};
  table.insert(table.end(), setting.table.begin(), setting.table.end());
  return table;
}

std::string header(const SettingName& table) {
  return '[' + dotted(table) + ']';
}

View find(const toml::table& file, const SettingName& name) {
  View view{&file};
  for (const std::string& part : name) view = view[part];
  return view;
}

// Tries each way to write the line, and takes the first that changes nothing else in the file.
Content edit_toml(const std::string& text, const Place& place, const ContainerdSetting& setting) {
  const toml::table old = parse_toml(text, place.path);
  toml::table expected = old;
  runtime_config::merge(expected, parse_toml(header(place.table) + '\n' + setting.line(), ""));

  const toml::node* value = find(old, place.table)[setting.key].node();
  // The line as it reads below the header of the table's first `depth` names.
  const auto edit_below = [&](std::size_t depth) -> Content {
    const auto split = place.table.begin() + static_cast<std::ptrdiff_t>(depth);
    const SettingName rest{split, place.table.end()};
    const std::string line = (rest.empty() ? "" : dotted(rest) + '.') + setting.line();
    if (value != nullptr) return marked_edit(text, value->source().begin.line - 1, 1, {line});
    const toml::node* table = find(old, {place.table.begin(), split}).node();
    if (table == nullptr) return std::nullopt;
    return marked_edit(text, depth == 0 ? 0 : table->source().begin.line, 0, {line});
  };
  std::vector<Content> candidates{
      edit_below(place.table.size()),
      marked_edit(text, split_lines(text).size(), 0, {header(place.table), setting.line()})};
  for (std::size_t depth = place.table.size(); depth-- > 0;) {
    candidates.push_back(edit_below(depth));
  }
  for (Content& candidate : candidates) {
    try {
      if (candidate && toml::parse(*candidate) == expected) return std::move(candidate);
    } catch (const toml::parse_error&) {
      continue;
    }
  }
  return std::nullopt;
}

class Edit {
 public:
  Edit(Plan& plan, const Runtime& runtime, const ContainerdSetting& setting)
      : plan_{plan},
        runtime_{runtime},
        layout_{runtime.program.layout()},
        setting_{setting},
        files_{runtime.program.files(plan.node)},
        before_{runtime.program.settings(plan.node)} {}

  std::optional<std::string> run() {
    std::optional<std::string> by_hand;
    std::string first_failure;
    for (const Place& place : places()) {
      const auto obstacle = obstacle_at(place.path);
      if (obstacle && by_hand) continue;
      try {
        std::string text = prove(place);
        if (!obstacle) {
          plan_.write(Reader::runtime, place.path, std::move(text));
          return std::nullopt;
        }
        by_hand = advice(place, *obstacle);
      } catch (const std::runtime_error& error) {
        if (first_failure.empty()) first_failure = error.what();
      }
    }
    if (by_hand) return by_hand;
    throw std::runtime_error(
        fmt::format("cannot set containerd's {}: {}", setting_.key, first_failure));
  }

 private:
  // The newest name comes first, as a key under an older one would hide the operator's later edits.
  Words plugin_names() const {
    if (setting_.plugin == ContainerdSetting::Plugin::transfer) {
      return {runtime_config::transfer_plugin};
    }
    Words names;
    if (merges_imports()) names.emplace_back(runtime_config::cri_images_plugin);
    if (files_.format < 2) names.emplace_back(runtime_config::short_cri_plugin);
    names.emplace_back(runtime_config::cri_plugin);
    if (files_.format >= 2) names.emplace_back(runtime_config::short_cri_plugin);
    return names;
  }

  bool merges_imports() const {
    return std::ranges::all_of(before_,
                               [](const auto& one) { return one.config.merges_imports(); });
  }

  // In order: where the key is set now, the main file, the imports that configure the plugin, and
  // a new drop-in. Before 2.0, a new section in an import would replace the operator's.
  std::vector<Place> places() const {
    std::vector<Place> with_key;
    std::vector<Place> others;
    for (const std::string& path : files_.paths) {
      const toml::table file = read_toml(plan_.node, path);
      for (const std::string& plugin : plugin_names()) {
        const Place place{path, table_in(plugin, setting_)};
        if (find(file, place.table)[setting_.key]) {
          with_key.insert(with_key.begin(), place);
        } else if (path == layout_.config || file["plugins"][plugin]) {
          others.push_back(place);
        }
      }
    }
    with_key.insert(with_key.end(), others.begin(), others.end());
    for (const std::string& path : merges_imports() ? new_drop_ins() : Words{}) {
      with_key.push_back({path, table_in(plugin_names().front(), setting_)});
    }
    return with_key;
  }

  // One that is read first comes first, so that the operator's later drop-ins still win.
  Words new_drop_ins() const {
    Words paths;
    for (const char* stem : {"00-pulld", "zz-pulld"}) {
      for (const std::string& pattern : files_.import_patterns) {
        std::string name = name_of(pattern);
        const std::size_t star = name.find('*');
        if (star == std::string::npos || pattern.find('*') < parent_of(pattern).size()) continue;
        name.replace(star, 1, stem + std::string{name.ends_with('*') ? ".toml" : ""});
        std::string path = parent_of(pattern) + '/' + name;
        if (::fnmatch(pattern.c_str(), path.c_str(), 0) == 0) paths.push_back(std::move(path));
      }
    }
    return paths;
  }

  bool is_generated(const std::string& path) const {
    return path == layout_.config && !layout_.generated_from.empty();
  }

  std::optional<std::string> obstacle_at(const std::string& path) const {
    if (is_generated(path)) return path + " is generated";
    // A file that got the line before it became read-only needs no write.
    const std::string on_disk = as_on_disk(plan_.node).read(path).value_or("");
    if (on_disk.find(setting_.line()) != std::string::npos) return std::nullopt;
    return why_unwritable(plan_.node, path);
  }

  std::string advice(const Place& place, const std::string& obstacle) const {
    return fmt::format("{}. Put {} under {} in {}", obstacle, setting_.line(), header(place.table),
                       is_generated(place.path) ? layout_.generated_from : "that file");
  }

  // Returns the file's new text, or throws with what is wrong with it.
  std::string prove(const Place& place) const {
    std::string text = plan_.node.read(place.path).value_or("");
    // A drop-in that names no format has the oldest, and one that does can change that of all.
    if (parse_toml(text, place.path).empty() && files_.format >= 2) {
      const std::int64_t format = place.path == layout_.config ? files_.format : last_format();
      text = marked_edit(text, 0, 0, {fmt::format("version = {}", format)});
    }
    Content edited = edit_toml(text, place, setting_);
    if (!edited) {
      throw std::runtime_error(fmt::format("{} has {} in a form that takes no new line", place.path,
                                           header(place.table)));
    }
    Tree candidate = plan_.node;
    candidate.assume(place.path, edited);
    const auto after = runtime_.program.settings_of_copy(candidate);
    for (std::size_t index = 0; index < after.size(); ++index) {
      if (const auto fault = fault_of(before_[index], after[index])) {
        throw std::runtime_error(fmt::format("if it were under {} in {}, {}{}", header(place.table),
                                             place.path, *fault,
                                             version_caveat(runtime_, after[index].config)));
      }
    }
    return std::move(*edited);
  }

  std::int64_t last_format() const {
    std::int64_t format = files_.format;
    for (const std::string& path : files_.paths) {
      format = std::max<std::int64_t>(2, read_toml(plan_.node, path)["version"].value_or(format));
    }
    return format;
  }

  std::optional<std::string> fault_of(const ContainerdSettings& before,
                                      const ContainerdSettings& after) const {
    if (!after.config.refusal.empty()) return "containerd would not start: " + after.config.refusal;
    const SettingName table = table_in(setting_.plugin == ContainerdSetting::Plugin::transfer
                                           ? runtime_config::transfer_plugin
                                           : after.config.images_plugin(),
                                       setting_);
    SettingName meant = table;
    meant.push_back(setting_.key);
    auto changed = differences(before, after);
    // The dump of a new table also has the keys that were left out of it.
    std::erase_if(changed, [&](const SettingName& name) {
      if (name == meant) return true;
      if (before.values.contains(name)) return false;
      const std::string& value = after.values.at(name);
      return SettingName{name.begin(), name.end() - 1} == table &&
             (value == canonical_toml("''") || value == "false");
    });
    if (!changed.empty()) return "that would also change " + list_of(changed);
    const auto value = after.values.find(meant);
    if (value == after.values.end() || value->second != canonical_toml(setting_.value)) {
      return "containerd would ignore it";
    }
    return std::nullopt;
  }

  Plan& plan_;
  const Runtime& runtime_;
  const ContainerdLayout& layout_;
  const ContainerdSetting& setting_;
  ContainerdFiles files_;
  std::vector<ContainerdSettings> before_;
};

}  // namespace

std::optional<std::string> set_in_containerd(Plan& plan, const Runtime& runtime,
                                             const ContainerdSetting& setting) {
  require_certainty(runtime, "set containerd's " + setting.key);
  return Edit{plan, runtime, setting}.run();
}

}  // namespace pulld::setup
