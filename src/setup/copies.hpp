#pragma once

#include <optional>
#include <string>

#include "flavour.hpp"
#include "journal.hpp"

namespace pulld::setup {

// Says which of the kubelet's settings has changed since setup copied it, if one has.
std::optional<std::string> outdated_copy(const Tree& node, const Journal& journal,
                                         const Layout& layout, const Environment& environment);

}  // namespace pulld::setup
