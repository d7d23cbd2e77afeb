// How each version of containerd finds, migrates and merges its files.

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <stdexcept>

#include "pulld/runtime_config/containerd_dump.hpp"

namespace pulld::runtime_config {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

// Earlier releases look for a relative pattern in their working directory.
bool finds_patterns_beside_the_file(const Version& version) {
  return version >= Version{1, 7, 16} || (version >= Version{1, 6, 29} && version[1] == 6);
}

// As Go's filepath.Glob: any part of the path can be a pattern.
Paths glob(const Tree& node, const std::string& pattern) {
  if (pattern.find_first_of("*?[") == std::string::npos) {
    return node.exists(pattern) || !node.list(pattern).empty() ? Paths{pattern} : Paths{};
  }
  Paths matches;
  for (const std::string& folder : glob(node, parent_of(pattern))) {
    for (const std::string& path : node.list(folder)) {
      if (::fnmatch(name_of(pattern).c_str(), name_of(path).c_str(), 0) == 0) {
        matches.push_back(path);
      }
    }
  }
  return matches;
}

toml::table& subtable(toml::table& table, std::string_view key) {
  if (!table[key].is_table()) table.insert_or_assign(key, toml::table{});
  return *table[key].as_table();
}

void rename(toml::table& plugins, const char* from, const char* to) {
  if (const toml::table* table = plugins[from].as_table()) {
    toml::table moved = *table;
    plugins.erase(from);
    plugins.insert_or_assign(to, std::move(moved));
  }
}

void copy_keys(toml::table& into, const toml::table& from,
               std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (const toml::node* value = from.get(key)) into.insert_or_assign(key, *value);
  }
}

// A key of the older table replaces the newer one whole, even if it is a table such as `registry`.
void migrate_images(toml::table& plugins, const Version& version) {
  const toml::table* older = plugins[cri_plugin].as_table();
  if (older == nullptr) return;
  toml::table& images = subtable(plugins, cri_images_plugin);
  copy_keys(images, *older,
            {"registry", "image_decryption", "max_concurrent_downloads",
             "image_pull_progress_timeout", "image_pull_with_sync_fs", "stats_collect_period"});
  // These are carried over only from a file that also configures a runtime.
  if ((*older)["containerd"]["runtimes"]) {
    copy_keys(images, *(*older)["containerd"].as_table(),
              {"snapshotter", "disable_snapshot_annotations", "discard_unpacked_layers"});
  }
  if (version < Version{2, 2, 2} && images["registry"]["config_path"] == "") {
    images["registry"].as_table()->erase("config_path");  // It then gets its default.
  }
}

// An import replaces a plugin's section, and the last format named decides the plugin's name.
toml::table load_as_1(const Tree& node, const ContainerdFiles& files) {
  toml::table all{{"version", files.format}};
  for (const std::string& path : files.paths) merge(all, read_toml(node, path), 1);
  toml::table& plugins = subtable(all, "plugins");
  const std::int64_t format = all["version"].value_or(1);
  if (format > 2 || (format == 2 && plugins.contains(short_cri_plugin))) {
    throw std::runtime_error(
        fmt::format("containerd 1.x cannot read {} as format {}", files.paths.front(), format));
  }
  plugins.erase(cri_images_plugin);
  if (format < 2) {
    plugins.erase(cri_plugin);
    rename(plugins, short_cri_plugin, cri_plugin);
  }
  return all;
}

// The files are merged, and the result is migrated if the last format named is 2.
toml::table load_as_2_0(const Tree& node, const ContainerdFiles& files, const Version& version) {
  toml::table all{{"version", 3}};
  for (const std::string& path : files.paths) {
    toml::table file = read_toml(node, path);
    if (file["version"].value_or(0) < 2) {
      file.erase("version");
      rename(subtable(file, "plugins"), short_cri_plugin, cri_plugin);
    }
    merge(all, file);
  }
  const std::int64_t format = all["version"].value_or(3);
  if (format > 3) {
    throw std::runtime_error(fmt::format("containerd before 2.3 cannot read {} as format {}",
                                         files.paths.front(), format));
  }
  if (format == 2) migrate_images(subtable(all, "plugins"), version);
  return all;
}

// Each file is migrated by itself, and then merged.
toml::table load_as_2_3(const Tree& node, const ContainerdFiles& files, const Version& version) {
  toml::table all;
  std::int64_t first_format = 0;
  for (const std::string& path : files.paths) {
    toml::table file = read_toml(node, path);
    const std::int64_t format = file["version"].value_or(0);
    if (first_format == 0) first_format = format;
    if (format > first_format && version < Version{2, 4, 0}) {
      throw std::runtime_error(
          fmt::format("{} has a newer format than {}", path, files.paths.front()));
    }
    toml::table& plugins = subtable(file, "plugins");
    if (format < 2) rename(plugins, short_cri_plugin, cri_plugin);
    if (format < 4) migrate_images(plugins, version);
    merge(all, file);
  }
  return all;
}

}  // namespace

ContainerdFiles::ContainerdFiles(const Tree& node, const std::string& main, Version version)
    : paths{main} {
  std::set<std::string> seen{main};
  for (std::size_t index = 0; index < paths.size(); ++index) {
    const std::string importer = paths[index];
    const toml::table table = read_toml(node, importer);
    if (index == 0 && !table.empty()) format = table["version"].value_or(1);
    const toml::array* imports = table["imports"].as_array();
    if (imports == nullptr) continue;
    for (const auto& entry : *imports) {
      const std::string import = entry.value_or("");
      const bool is_pattern = import.find('*') != std::string::npos;
      const fs::path base =
          is_pattern && !finds_patterns_beside_the_file(version) ? "/" : parent_of(importer);
      const std::string path = (base / import).lexically_normal();
      if (is_pattern) {
        import_patterns.push_back(path);
      } else if (!node.exists(path)) {
        // `config dump` stops reading there without a word, but the daemon does not start.
        throw std::runtime_error(fmt::format("{} imports {}, which is missing", importer, path));
      }
      for (std::string& match : is_pattern ? glob(node, path) : Paths{path}) {
        if (seen.insert(match).second) paths.push_back(std::move(match));
      }
    }
  }
}

toml::table predict_dump(const Tree& node, const ContainerdFiles& files, Version version) {
  if (version[0] < 2) return load_as_1(node, files);
  toml::table all = version < Version{2, 3, 0} ? load_as_2_0(node, files, version)
                                               : load_as_2_3(node, files, version);
  // What is still in the older table has been migrated, or is ignored.
  if (toml::table* older = all["plugins"][cri_plugin].as_table()) {
    for (const char* key :
         {"registry", "max_concurrent_downloads", "image_pull_progress_timeout"}) {
      older->erase(key);
    }
  }
  return all;
}

}  // namespace pulld::runtime_config
