#pragma once

#include <optional>
#include <string>

#include "containerd.hpp"
#include "flavour.hpp"
#include "pulld/base/units.hpp"
#include "pulld/runtime_config/containerd.hpp"
#include "services.hpp"

namespace pulld::setup {

// What the container runtime's own configuration means for pulld.
struct Runtime {
  enum class Kind { containerd, crio, other };

  Kind kind = Kind::other;
  std::string unit;
  std::optional<Duration> progress_timeout;

  // The rest is containerd's.
  Containerd program;
  runtime_config::ContainerdConfig containerd;  // As its likeliest version has it.
  bool version_is_guessed = false;
  std::string doubt;  // Why these may not be the settings in force, if they may not.
};

// Throws std::runtime_error if the runtime could not load its files.
Runtime read_runtime(const Tree& node, const Layout& layout, const Environment& environment);

// Plans the mirrors and the runtime's own settings. Throws std::runtime_error, with the cause and
// the file, if they cannot be put in force or would change anything else.
void plan_runtime(Plan& plan, const Runtime& runtime, const config::Settings& settings,
                  const Choices& choices);

// Checks after the writes that the runtime makes of `node` what it made of the plan. Throws
// std::runtime_error with the settings that differ.
void verify_runtime(const Tree& node, const Plan& plan, const Runtime& runtime);

// Throws std::runtime_error if someone else has changed containerd's files since it started. Only a
// start shows whether they work, so setup must not be the one to restart it.
void require_proven_files(const Tree& node, const Runtime& runtime, const Services& services);

// Throws "cannot `deed`", and why, unless containerd's settings are known and in order.
void require_certainty(const Runtime& runtime, const std::string& deed);

// Ends a sentence that holds for this version of containerd, if the node may have another.
std::string version_caveat(const Runtime& runtime, const runtime_config::ContainerdConfig& config);

}  // namespace pulld::setup
