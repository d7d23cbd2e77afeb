#pragma once

#include <optional>
#include <string>

#include "flavour.hpp"
#include "pulld/base/units.hpp"
#include "pulld/runtime_config/containerd.hpp"

namespace pulld::setup {

// What the container runtime's own configuration means for pulld.
struct Runtime {
  enum class Kind { containerd, crio, other };

  Kind kind = Kind::other;
  std::string unit;
  std::optional<Duration> progress_timeout;

  // The rest is containerd's.
  ContainerdLayout layout;
  runtime_config::ContainerdConfig containerd;
  bool version_is_guessed = false;
  std::string hosts_dirs;              // config_path: folders, with colons between them.
  bool has_inline_registries = false;  // The older settings, which exclude config_path.
};

Runtime read_runtime(const Tree& node, const Layout& layout, const Environment& environment);

// Plans the mirrors and the runtime's own settings. Throws std::runtime_error, with the cause and
// the file, if they cannot be put in force or would change anything else.
void plan_runtime(Plan& plan, const Runtime& runtime, const config::Settings& settings,
                  const Choices& choices);

// Checks after the writes that the runtime makes of `node` what it made of the plan. Throws
// std::runtime_error with the settings that differ.
void verify_runtime(const Tree& node, const Plan& plan, const Runtime& runtime);

// The file, other than setup's own, that has a [[registry]] table for this host.
std::optional<std::string> crio_file_for_registry(const Tree& node, const std::string& host);

}  // namespace pulld::setup
