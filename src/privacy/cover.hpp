#pragma once

#include <span>
#include <string_view>

#include "pulld/privacy/store.hpp"

// Which images a mark is about. An image's id is not known before it arrives, so this goes by
// names.
namespace pulld::privacy {

// A normalised name without its tag or digest.
std::string_view repository_of(std::string_view name);

bool has_name(const Image& image, std::string_view name);

// Whether the image could be mistaken for what a pull of this name makes, now or after it has lost
// a tag. Of these, a mark has to list the public ones.
bool resembles(const Image& image, std::string_view name);

// Whether the mark's attempt may have made the image.
bool may_have_made(const Mark& mark, const Image& image);

// An image is private if each of its names may come from the attempt of a mark that does not list
// it.
bool is_private(const Image& image, std::span<const Mark* const> marks);

}  // namespace pulld::privacy
