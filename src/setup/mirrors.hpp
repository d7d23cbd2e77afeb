#pragma once

#include "journal.hpp"
#include "runtime.hpp"

namespace pulld::setup {

inline constexpr const char* crio_mirrors_file =
    "/etc/containers/registries.conf.d/50-pulld-mirrors.conf";

// Plans registryMirrors, as containerd's hosts.toml files or a drop-in of CRI-O's registries.conf.
// Throws std::runtime_error, with the cause and the file, if a mirror cannot be put in force.
void plan_mirrors(Plan& plan, const Runtime& runtime, const config::Settings& settings);

// The changes that bring setup's hosts.toml files up to date, as after an edit of `_default`. There
// are none if containerd's own config would have to change too, as that takes a restart.
std::vector<Change> outdated_hosts_files(const Journal& journal, const Environment& environment);

}  // namespace pulld::setup
