#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/base/tree.hpp"
#include "pulld/base/units.hpp"

// What containerd's configuration says about pulls. A file that does not parse throws
// std::runtime_error.
namespace pulld::runtime_config {

using Version = std::array<int, 3>;

// From the first word that is a version, such as "v2.1.4-k3s1".
std::optional<Version> find_version(std::string_view text);

inline constexpr const char* transfer_plugin = "io.containerd.transfer.v1.local";
inline constexpr const char* cri_images_plugin = "io.containerd.cri.v1.images";  // From 2.0 on.

// containerd's main file and what it imports, in the order it reads them.
struct ContainerdFiles {
  ContainerdFiles(const Tree& node, const std::string& main);

  [[nodiscard]] std::string images_plugin() const;

  std::vector<std::string> paths;
  std::vector<std::string> import_patterns;
  std::int64_t format = 2;
};

struct ContainerdConfig {
  Version version{};
  std::string socket;
  std::string snapshotter;
  std::optional<std::string> hosts_dirs;  // config_path: folders, with colons between them.
  bool has_inline_registries = false;     // The older settings, which exclude config_path.
  std::string progress_timeout;           // As written; empty if this version has none.

  // The setting that keeps 2.1+ from pulling through its transfer service; empty if none does.
  std::string pulls_locally_because;
  std::string downloads_plugin;  // The plugin whose table decides the next one.
  long downloads = 3;            // 0 is unlimited.
  Bytes part_bytes = 0;          // 0 if each layer comes over one connection.
  long unpacks = 1;

  // Before 2.0 an import replaces a plugin's whole section.
  [[nodiscard]] bool merges_imports() const { return version[0] >= 2; }
  [[nodiscard]] bool shares_downloads() const { return version >= Version{2, 1, 0}; }
  [[nodiscard]] bool uses_transfer_service() const {
    return shares_downloads() && pulls_locally_because.empty();
  }
};

ContainerdConfig read_containerd(const Tree& node, const ContainerdFiles& files, Version version);

}  // namespace pulld::runtime_config
