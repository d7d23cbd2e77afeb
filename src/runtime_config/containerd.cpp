#include "pulld/runtime_config/containerd.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <sstream>

#include "pulld/runtime_config/toml.hpp"

namespace pulld::runtime_config {
namespace {

using View = toml::node_view<toml::node>;

constexpr long default_downloads = 3;
constexpr Bytes smallest_part = 512;

void add_imports(const Tree& node, const std::string& folder, std::string pattern,
                 ContainerdFiles& files) {
  if (!pattern.starts_with('/')) pattern = folder + '/' + pattern;
  files.import_patterns.push_back(pattern);
  for (const std::string& path : node.list(node.resolve(parent_of(pattern)))) {
    if (::fnmatch(name_of(pattern).c_str(), name_of(path).c_str(), 0) == 0 &&
        std::ranges::count(files.paths, path) == 0) {
      files.paths.push_back(path);
    }
  }
}

bool has_entries(View table) {
  return table.is_table() && !table.as_table()->empty();
}

// Before format 3, some of the keys were in a table of their own.
template <class Value>
Value image_setting(View images, const char* key, Value otherwise) {
  return images[key].value_or(images["containerd"][key].value_or(otherwise));
}

// containerd 2 reads its own table in an older format too, and lays the older table over it.
toml::table images_settings(toml::table& all, const ContainerdFiles& files, Version version) {
  toml::table images;
  const toml::table* own = all["plugins"][cri_images_plugin].as_table();
  if (own != nullptr && (version[0] >= 2 || files.format >= 3)) images = *own;
  if (toml::table* older = all["plugins"][files.images_plugin()].as_table();
      older != nullptr && files.format < 3) {
    for (const char* newer_key : {"use_local_image_pull", "concurrent_layer_fetch_buffer"}) {
      older->erase(newer_key);
    }
    merge(images, *older);
  }
  return images;
}

std::string reason_to_pull_locally(View images) {
  for (const char* key :
       {"use_local_image_pull", "discard_unpacked_layers", "image_pull_with_sync_fs"}) {
    if (image_setting(images, key, false)) return key;
  }
  if (!image_setting(images, "disable_snapshot_annotations", true)) {
    return "disable_snapshot_annotations";
  }
  if (images["max_concurrent_downloads"].value_or(default_downloads) != default_downloads) {
    return "the CRI plugin's max_concurrent_downloads";
  }
  for (const char* key : {"mirrors", "configs", "auths"}) {
    if (has_entries(images["registry"][key])) return std::string{"registry."} + key;
  }
  return {};
}

bool has_inline_registries(View registry) {
  if (const toml::table* configs = registry["configs"].as_table()) {
    for (const auto& [host, settings] : *configs) {
      if (settings.is_table() && settings.as_table()->contains("tls")) return true;
    }
  }
  return has_entries(registry["mirrors"]);
}

}  // namespace

std::optional<Version> find_version(std::string_view text) {
  std::istringstream words{std::string{text}};
  for (std::string word; words >> word;) {
    std::istringstream numbers{word.substr(word.starts_with('v') ? 1 : 0)};
    Version version{};
    char dot = 0;
    if (numbers >> version[0] >> dot >> version[1] >> dot >> version[2]) return version;
  }
  return std::nullopt;
}

ContainerdFiles::ContainerdFiles(const Tree& node, const std::string& main) : paths{main} {
  if (const auto table = read_toml(node, main); !table.empty()) {
    format = table["version"].value_or(1);
  }
  for (std::size_t index = 0; index < paths.size(); ++index) {
    const toml::table table = read_toml(node, paths[index]);
    const toml::array* imports = table["imports"].as_array();
    if (imports == nullptr) continue;
    for (const auto& import : *imports) {
      add_imports(node, parent_of(paths[index]), import.value_or(""), *this);
    }
  }
}

std::string ContainerdFiles::images_plugin() const {
  if (format >= 3) return cri_images_plugin;
  return format == 2 ? "io.containerd.grpc.v1.cri" : "cri";
}

ContainerdConfig read_containerd(const Tree& node, const ContainerdFiles& files, Version version) {
  ContainerdConfig config{.version = version};
  toml::table all;
  for (const std::string& path : files.paths) {
    merge(all, read_toml(node, path), config.merges_imports() ? 100 : 1);
  }
  toml::table images_table = images_settings(all, files, version);
  const View images{&images_table};
  const View transfer = all["plugins"][transfer_plugin];
  config.socket = all["plugins"]["io.containerd.server.v1.grpc"]["address"].value_or(
      all["grpc"]["address"].value_or(std::string{"/run/containerd/containerd.sock"}));
  config.snapshotter = image_setting(images, "snapshotter", std::string{"overlayfs"});
  config.hosts_dirs = images["registry"]["config_path"].value<std::string>();
  config.has_inline_registries = has_inline_registries(images["registry"]);
  if (version >= Version{1, 7, 0}) {
    config.progress_timeout = images["image_pull_progress_timeout"].value_or(
        std::string{version >= Version{1, 7, 10} ? "5m" : "1m"});
  }

  if (config.shares_downloads()) config.pulls_locally_because = reason_to_pull_locally(images);
  const bool transfers = config.uses_transfer_service();
  config.downloads_plugin = transfers ? transfer_plugin : files.images_plugin();
  const View downloads = transfers ? transfer : images;
  config.downloads =
      std::max(0L, downloads["max_concurrent_downloads"].value_or(default_downloads));
  const Bytes part = downloads["concurrent_layer_fetch_buffer"].value_or(Bytes{0});
  if (config.shares_downloads() && config.downloads > 1 && part >= smallest_part) {
    config.part_bytes = part;
  }
  if (transfers && version >= Version{2, 2, 0}) {
    config.unpacks = std::max(1L, transfer["max_concurrent_unpacks"].value_or(1L));
  }
  return config;
}

}  // namespace pulld::runtime_config
