#pragma once

#include <string_view>

// Compares the host of a pattern with the normalised registry of an image.
namespace pulld::image::hosts {

// As Pattern::matches and Pattern::may_match describe.
bool matches(std::string_view pattern, std::string_view registry);
bool may_match(std::string_view pattern, std::string_view registry);

}  // namespace pulld::image::hosts
