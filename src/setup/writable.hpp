#pragma once

#include <optional>
#include <string>

#include "pulld/base/tree.hpp"

namespace pulld::setup {

// Why setup could not create, replace or remove this file, as a sentence that names it. It looks
// at the disk, and writes nothing.
std::optional<std::string> why_unwritable(const Tree& node, const std::string& path);

}  // namespace pulld::setup
