#pragma once

#include <vector>

#include "editor.hpp"

namespace pulld::setup {

// Gives pulld its settings. Throws std::runtime_error unless it then answers and reaches the
// runtime. While the kubelet does not run, as at first boot, the runtime may be down.
void start_pulld(Editor& editor, const std::vector<Change>& changes,
                 const config::Settings& settings, const Environment& environment);

// Has the running pulld read its files, which were changed from ones that gave it `settings`.
void reconfigure_pulld(const Editor& editor, const std::optional<config::Settings>& settings);

// Unset if pulld's files are not in order. A way back must not depend on that.
std::optional<config::Settings> try_pulld_config(const Tree& node);
std::string pulld_socket(const Tree& node);

}  // namespace pulld::setup
