#pragma once

#include <optional>
#include <string>

#include "flavour.hpp"
#include "pulld/base/units.hpp"

namespace pulld::setup {

// What the container runtime's own configuration means for pulld.
struct Runtime {
  enum class Kind { containerd, crio, other };

  Kind kind = Kind::other;
  std::string unit;
  std::optional<Duration> progress_timeout;

  // The rest is containerd's.
  ContainerdLayout layout;
  bool merges_imports = false;  // Before 2.0 an import replaces a plugin's whole section.
  bool uses_transfer_service = false;
  std::optional<long> shared_downloads;  // Set if the limit holds across all pulls and is low.
  std::string hosts_dirs;                // config_path: folders, with colons between them.
  bool has_inline_registries = false;    // The older settings, which exclude config_path.
};

// Enough for pulld's default ceiling of 16 pulls, at containerd's three layers each.
inline constexpr long lifted_download_limit = 48;

Runtime read_runtime(const Tree& node, const Layout& layout, const Environment& environment);

// The file, other than setup's own, that has a [[registry]] table for this host.
std::optional<std::string> crio_file_for_registry(const Tree& node, const std::string& host);

enum class ContainerdKey { hosts_dirs, shared_downloads };

// Plans the edit that gives the key this TOML value. If setup cannot make one that lasts, a note
// says what to do instead.
void set_containerd_key(Plan& plan, const Runtime& runtime, ContainerdKey key,
                        const std::string& value);

}  // namespace pulld::setup
