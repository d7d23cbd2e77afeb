#include "pulld/runtime_config/containerd.hpp"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <sstream>

#include "pulld/runtime_config/containerd_dump.hpp"

namespace pulld::runtime_config {
namespace {

using View = toml::node_view<const toml::node>;

constexpr long default_downloads = 3;
constexpr Bytes smallest_part = 512;
constexpr const char* default_config_path = "/etc/containerd/certs.d:/etc/docker/certs.d";

bool has_entries(View table) {
  return table.is_table() && !table.as_table()->empty();
}

std::string reason_to_pull_locally(View images) {
  for (const char* key :
       {"use_local_image_pull", "discard_unpacked_layers", "image_pull_with_sync_fs"}) {
    if (images[key].value_or(false)) return key;
  }
  if (!images["disable_snapshot_annotations"].value_or(true)) {
    return "disable_snapshot_annotations";
  }
  for (const char* key : {"mirrors", "configs", "auths"}) {
    if (has_entries(images["registry"][key])) return std::string{"registry."} + key;
  }
  if (images["max_concurrent_downloads"].value_or(default_downloads) != default_downloads) {
    return "the CRI plugin's max_concurrent_downloads";
  }
  return {};
}

bool has_inline_tls(View registry) {
  if (const toml::table* configs = registry["configs"].as_table()) {
    for (const auto& [host, settings] : *configs) {
      if (settings.is_table() && settings.as_table()->contains("tls")) return true;
    }
  }
  return false;
}

void read_registries(View registry, ContainerdConfig& config) {
  if (const toml::table* mirrors = registry["mirrors"].as_table()) {
    for (const auto& [host, mirror] : *mirrors) {
      auto& endpoints = config.inline_mirrors[std::string{host.str()}];
      if (const toml::array* list = View{mirror}["endpoint"].as_array()) {
        for (const auto& endpoint : *list) endpoints.emplace_back(endpoint.value_or(""));
      }
    }
  }
  const bool has_mirrors = !config.inline_mirrors.empty();
  // containerd 2 ignores the tls tables.
  config.has_inline_registries = has_mirrors || (config.version[0] < 2 && has_inline_tls(registry));

  // 2.2.0 and 2.2.1 have the default among their settings. Later releases apply it as they start.
  const bool applies_default = config.version >= Version{2, 2, 2};
  const bool starts_from_default = config.version >= Version{2, 2, 0} && !applies_default;
  config.config_path =
      registry["config_path"].value_or(std::string{starts_from_default ? default_config_path : ""});
  if (applies_default && config.config_path.empty() && !has_mirrors) {
    config.config_path = default_config_path;
  }
  if (config.has_inline_registries && !config.config_path.empty()) {
    config.refusal = std::string{has_mirrors ? "registry.mirrors" : "registry.configs.*.tls"} +
                     " cannot be set beside config_path";
  }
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

std::vector<std::string> ContainerdConfig::hosts_folders() const {
  // The transfer service takes a list of folders for the name of one, and so finds nothing.
  if (uses_transfer_service() && config_path.find(':') != std::string::npos) return {};
  return absl::StrSplit(config_path, ':', absl::SkipEmpty{});
}

ContainerdConfig interpret_dump(const toml::table& dump, Version version) {
  ContainerdConfig config{.version = version};
  const View images = dump["plugins"][config.images_plugin()];
  const View transfer = dump["plugins"][transfer_plugin];
  config.socket = dump["plugins"]["io.containerd.server.v1.grpc"]["address"].value_or(
      dump["grpc"]["address"].value_or(std::string{}));
  if (config.socket.empty()) config.socket = "/run/containerd/containerd.sock";
  config.snapshotter = (version[0] >= 2 ? images : images["containerd"])["snapshotter"].value_or(
      std::string{"overlayfs"});
  read_registries(images["registry"], config);
  if (version >= Version{1, 7, 0}) {
    config.progress_timeout = images["image_pull_progress_timeout"].value_or(
        std::string{version >= Version{1, 7, 10} ? "5m" : "1m"});
  }

  if (config.shares_downloads()) config.pulls_locally_because = reason_to_pull_locally(images);
  const bool transfers = config.uses_transfer_service();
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

ContainerdConfig read_containerd(const Tree& node, const ContainerdFiles& files, Version version) {
  return interpret_dump(predict_dump(node, files, version), version);
}

}  // namespace pulld::runtime_config
