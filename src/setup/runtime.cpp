#include "runtime.hpp"

#include <fmt/core.h>
#include <fnmatch.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <sstream>
#include <stdexcept>

#include "edits.hpp"
#include "kubelet.hpp"
#include "pulld/config/duration.hpp"
#include "unit_file.hpp"

namespace pulld::setup {
namespace {

using Words = std::vector<std::string>;
using Version = std::array<int, 3>;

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

// Tables are merged down to `depth`; below it they replace one another.
void merge(toml::table& into, const toml::table& from, int depth = 100) {
  for (const auto& [key, value] : from) {
    toml::table* existing = into[key].as_table();
    if (depth > 0 && existing != nullptr && value.is_table()) {
      merge(*existing, *value.as_table(), depth - 1);
    } else {
      into.insert_or_assign(key, value);
    }
  }
}

// containerd's main file and what it imports, in the order it reads them.
struct ContainerdFiles {
  Words paths;
  Words import_patterns;
  std::int64_t format = 2;

  ContainerdFiles(const Tree& node, const std::string& main) : paths{main} {
    if (const auto table = read_toml(node, main); !table.empty()) {
      format = table["version"].value_or(1);
    }
    for (std::size_t index = 0; index < paths.size(); ++index) {
      const toml::table table = read_toml(node, paths[index]);
      if (const toml::array* imports = table["imports"].as_array()) {
        for (const auto& import : *imports) add(node, parent_of(paths[index]), import.value_or(""));
      }
    }
  }

  void add(const Tree& node, const std::string& folder, std::string pattern) {
    if (!pattern.starts_with('/')) pattern = folder + '/' + pattern;
    import_patterns.push_back(pattern);
    for (const std::string& path : node.list(node.resolve(parent_of(pattern)))) {
      if (::fnmatch(name_of(pattern).c_str(), name_of(path).c_str(), 0) == 0 &&
          std::ranges::count(paths, path) == 0) {
        paths.push_back(path);
      }
    }
  }

  std::string images_plugin() const {
    if (format >= 3) return "io.containerd.cri.v1.images";
    return format == 2 ? "io.containerd.grpc.v1.cri" : "cri";
  }
};

constexpr const char* transfer_plugin = "io.containerd.transfer.v1.local";

// In an image the program cannot be asked, and the config's format is the only hint.
Version containerd_version(const Tree& node, const ContainerdLayout& layout, std::int64_t format,
                           const Environment& environment) {
  std::istringstream words{node.is_live() ? environment.run({layout.program, "--version"}).output
                                          : ""};
  for (std::string word; words >> word;) {
    std::istringstream numbers{word.substr(word.starts_with('v') ? 1 : 0)};
    Version version{};
    char dot = 0;
    if (numbers >> version[0] >> dot >> version[1] >> dot >> version[2]) return version;
  }
  return format >= 3 ? Version{2, 1, 0} : Version{1, 7, 10};
}

std::optional<Duration> timeout_from(std::string_view text) {
  const auto timeout = config::parse_duration(text);
  return timeout && *timeout > Duration{} ? timeout : std::nullopt;
}

bool has_entries(toml::node_view<toml::node> table) {
  return table.is_table() && !table.as_table()->empty();
}

// Each of these makes containerd 2.1+ pull as 2.0 did, with download permits of each pull's own.
bool pulls_locally(toml::node_view<toml::node> images) {
  // Before format 3, two of the keys were in a table of their own.
  const auto flag = [&](const char* key, bool otherwise) {
    return images[key].value_or(images["containerd"][key].value_or(otherwise));
  };
  const auto registry = images["registry"];
  return flag("use_local_image_pull", false) || flag("discard_unpacked_layers", false) ||
         flag("image_pull_with_sync_fs", false) || !flag("disable_snapshot_annotations", true) ||
         images["max_concurrent_downloads"].value_or(3) != 3 || has_entries(registry["mirrors"]) ||
         has_entries(registry["configs"]) || has_entries(registry["auths"]);
}

bool has_inline_registries(toml::node_view<toml::node> registry) {
  if (const toml::table* configs = registry["configs"].as_table()) {
    for (const auto& [host, settings] : *configs) {
      if (settings.is_table() && settings.as_table()->contains("tls")) return true;
    }
  }
  return has_entries(registry["mirrors"]);
}

Runtime read_containerd(const Tree& node, const ContainerdLayout& layout,
                        const Environment& environment) {
  const ContainerdFiles files{node, layout.config};
  const Version version = containerd_version(node, layout, files.format, environment);
  Runtime runtime{.kind = Runtime::Kind::containerd,
                  .unit = layout.unit,
                  .layout = layout,
                  .merges_imports = version[0] >= 2};
  toml::table config;
  for (const std::string& path : files.paths) {
    merge(config, read_toml(node, path), runtime.merges_imports ? 100 : 1);
  }

  const auto images = config["plugins"][files.images_plugin()];
  runtime.hosts_dirs = images["registry"]["config_path"].value_or(
      node.exists(layout.config) ? "" : layout.default_hosts_dir);
  runtime.has_inline_registries =
      runtime.hosts_dirs.empty() && has_inline_registries(images["registry"]);
  if (version >= Version{1, 7, 0}) {
    runtime.progress_timeout = timeout_from(images["image_pull_progress_timeout"].value_or(
        std::string{version >= Version{1, 7, 10} ? "5m" : "1m"}));
  }
  runtime.uses_transfer_service = version >= Version{2, 1, 0} && !pulls_locally(images);
  const long downloads =
      config["plugins"][transfer_plugin]["max_concurrent_downloads"].value_or(3L);
  if (runtime.uses_transfer_service && downloads > 0 && downloads < lifted_download_limit) {
    runtime.shared_downloads = downloads;
  }
  return runtime;
}

Runtime read_crio(const Tree& node) {
  toml::table config = read_toml(node, "/etc/crio/crio.conf");
  for (const std::string& path : node.list("/etc/crio/crio.conf.d")) {
    if (!node.is_directory(path)) merge(config, read_toml(node, path));
  }
  return {.kind = Runtime::Kind::crio,
          .unit = "crio.service",
          .progress_timeout = timeout_from(
              config["crio"]["image"]["pull_progress_timeout"].value_or(std::string{}))};
}

struct Setting {
  Words table;
  std::string key;
  std::string value;

  std::string line() const { return key + " = " + value; }
  std::string header() const {
    std::string names;
    for (const std::string& name : table) {
      names += name.find('.') == std::string::npos ? name : toml_quote(name);
      if (&name != &table.back()) names += '.';
    }
    return '[' + names + ']';
  }
};

// Tries the places where the line can go, and takes the first that changes nothing else.
Content edit_toml(const std::string& text, const std::string& path, const Setting& setting) {
  const toml::table old = parse_toml(text, path);
  toml::table expected = old;
  merge(expected, parse_toml(setting.header() + '\n' + setting.line(), path));

  toml::node_view<const toml::node> table{&old};
  for (const std::string& name : setting.table) table = table[name];
  Words candidates;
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
std::string deciding_file(const Tree& node, const ContainerdFiles& files, const Setting& setting,
                          bool merges_imports) {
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

Runtime read_runtime(const Tree& node, const Layout& layout, const Environment& environment) {
  const std::string socket = name_of(read_kubelet(node, layout).runtime_endpoint.value);
  // Before a node joins, nothing names the socket.
  if (socket.starts_with("crio") || (socket.empty() && read_service(node, "crio.service"))) {
    return read_crio(node);
  }
  if (socket.empty() || socket.starts_with("containerd")) {
    return read_containerd(node, layout.containerd, environment);
  }
  return {};
}

std::optional<std::string> crio_file_for_registry(const Tree& node, const std::string& host) {
  Words paths = node.list("/etc/containers/registries.conf.d");
  paths.emplace_back("/etc/containers/registries.conf");
  for (const std::string& path : paths) {
    if (!path.ends_with(".conf") || is_own(node.read(path))) continue;
    const toml::table file = read_toml(node, path);
    const toml::array* registries = file["registry"].as_array();
    for (std::size_t index = 0; registries != nullptr && index < registries->size(); ++index) {
      const auto registry = file["registry"][index];
      if (registry["prefix"].value_or(registry["location"].value_or(std::string{})) == host) {
        return path;
      }
    }
  }
  return std::nullopt;
}

void set_containerd_key(Plan& plan, const Runtime& runtime, ContainerdKey key,
                        const std::string& value) {
  const ContainerdFiles files{plan.node, runtime.layout.config};
  const Setting setting =
      key == ContainerdKey::hosts_dirs
          ? Setting{{"plugins", files.images_plugin(), "registry"}, "config_path", value}
          : Setting{{"plugins", transfer_plugin}, "max_concurrent_downloads", value};
  std::string path = deciding_file(plan.node, files, setting, runtime.merges_imports);
  const auto by_hand = [&](const std::string& why, const std::string& where) {
    plan.notes.push_back(
        fmt::format("Setup cannot set containerd's {}: {} {}. Put {} under {} in {}.", setting.key,
                    path, why, setting.line(), setting.header(), where));
  };

  if (path == runtime.layout.config && !runtime.layout.generated_from.empty()) {
    const auto pattern = std::ranges::find(files.import_patterns, "*.toml", name_of);
    if (!runtime.merges_imports || pattern == files.import_patterns.end()) {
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
}

void plan_download_limit(Plan& plan, const Runtime& runtime, bool lift) {
  if (runtime.shared_downloads && lift) {
    set_containerd_key(plan, runtime, ContainerdKey::shared_downloads,
                       std::to_string(lifted_download_limit));
  } else if (runtime.shared_downloads) {
    plan.notes.push_back(
        fmt::format("containerd shares {} downloads among all pulls, which slows pulld. "
                    "--lift-download-limit raises that to {}.",
                    *runtime.shared_downloads, lifted_download_limit));
  } else if (lift) {
    plan.notes.emplace_back("The runtime has no shared download limit to lift.");
  }
}

}  // namespace pulld::setup
