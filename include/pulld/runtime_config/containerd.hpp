#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/base/tree.hpp"
#include "pulld/base/units.hpp"

// What containerd's configuration says about pulls. Files that containerd could not load throw
// std::runtime_error.
namespace pulld::runtime_config {

using Version = std::array<int, 3>;

// From the first word that is a version, such as "v2.1.4-k3s1".
std::optional<Version> find_version(std::string_view text);

inline constexpr const char* transfer_plugin = "io.containerd.transfer.v1.local";
// The plugin that pulls for the kubelet has had three names.
inline constexpr const char* cri_images_plugin = "io.containerd.cri.v1.images";  // From 2.0 on.
inline constexpr const char* cri_plugin = "io.containerd.grpc.v1.cri";
inline constexpr const char* short_cri_plugin = "cri";  // In files of format 1.

// containerd's main file and what it imports, in the order in which this version reads them.
struct ContainerdFiles {
  ContainerdFiles(const Tree& node, const std::string& main, Version version);

  std::vector<std::string> paths;
  std::vector<std::string> import_patterns;  // Those with a star, as absolute paths.
  std::int64_t format = 2;                   // The main file's `version`.
};

struct ContainerdConfig {
  Version version{};
  std::string refusal;  // Why the CRI plugin would not start with these settings, if it would not.
  std::string socket;
  std::string snapshotter;
  std::string progress_timeout;  // As written; empty if this version has none.

  std::string config_path;  // Folders of hosts.toml files, with colons between them.
  // The older registry settings, which exclude config_path.
  bool has_inline_registries = false;
  std::map<std::string, std::vector<std::string>> inline_mirrors;

  // The setting that keeps 2.1+ from pulling through its transfer service; empty if none does.
  std::string pulls_locally_because;
  long downloads = 3;    // 0 is unlimited.
  Bytes part_bytes = 0;  // 0 if each layer comes over one connection.
  long unpacks = 1;

  // Before 2.0 an import replaces a plugin's whole section.
  [[nodiscard]] bool merges_imports() const { return version[0] >= 2; }
  [[nodiscard]] bool shares_downloads() const { return version >= Version{2, 1, 0}; }
  [[nodiscard]] bool uses_transfer_service() const {
    return shares_downloads() && pulls_locally_because.empty();
  }
  // The name under which this version keeps the settings for the kubelet's pulls.
  [[nodiscard]] const char* images_plugin() const {
    return version[0] >= 2 ? cri_images_plugin : cri_plugin;
  }
  // The folders in which pulls really look for hosts.toml files, in order.
  [[nodiscard]] std::vector<std::string> hosts_folders() const;
};

// Works the settings out from the files, without running containerd.
ContainerdConfig read_containerd(const Tree& node, const ContainerdFiles& files, Version version);

}  // namespace pulld::runtime_config
