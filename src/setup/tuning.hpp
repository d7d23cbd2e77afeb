#pragma once

#include <optional>
#include <string>

#include "containerd_edits.hpp"
#include "runtime.hpp"

// The runtime's settings that make pulls faster. docs/performance.md has what each is worth.
namespace pulld::setup {

// Enough for pulld's default ceiling of 16 pulls, at containerd's three layers each.
inline constexpr long lifted_download_limit = 48;

// What one setting should be on this node, or else why it stays as it is.
struct Advice {
  std::optional<ContainerdSetting> setting;
  std::string why;
};

Advice advise_downloads(const Runtime& runtime);
Advice advise_unpacks(const Tree& node, const Runtime& runtime);
Advice advise_parts(const Tree& node, const Runtime& runtime);

// The package to install, if containerd would decompress faster with a program that it lacks.
struct Inflater {
  std::string program;
  std::string package;
};
std::optional<Inflater> missing_inflater(const Tree& node, const Runtime& runtime);

// Whether the runtime gives up on a silent pull before pulld does.
bool gives_up_first(const Runtime& runtime, const config::Settings& settings);

// Both throw std::runtime_error if a setting cannot be changed without changing another.
void plan_tuning(Plan& plan, const Runtime& runtime, const Choices& choices);
// Has the runtime wait as long as an imagePullProgressTimeout that the operator has raised.
void plan_progress_timeout(Plan& plan, const Runtime& runtime, const config::Settings& settings);

}  // namespace pulld::setup
