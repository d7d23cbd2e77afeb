#include "cover.hpp"

#include <algorithm>

namespace pulld::privacy {
namespace {

// containerd gives an image the name that was asked for, and that repository's digest.
bool gives_name(const Mark& mark, std::string_view name) {
  return name == mark.name || (name.find('@') != std::string_view::npos &&
                               repository_of(name) == repository_of(mark.name));
}

}  // namespace

std::string_view repository_of(std::string_view name) {
  return name.substr(0, name.find_first_of(":@", name.rfind('/') + 1));
}

bool has_name(const Image& image, std::string_view name) {
  return std::ranges::find(image.names, name) != image.names.end();
}

bool resembles(const Image& image, std::string_view name) {
  return image.names.empty() || std::ranges::any_of(image.names, [name](std::string_view own) {
           return repository_of(own) == repository_of(name);
         });
}

// The records of an image are made one by one, and the first may be that of its id alone.
bool may_have_made(const Mark& mark, const Image& image) {
  return !mark.public_ids.contains(image.id) &&
         (image.names.empty() || std::ranges::any_of(image.names, [&mark](const std::string& name) {
            return gives_name(mark, name);
          }));
}

bool is_private(const Image& image, std::span<const Mark* const> marks) {
  const auto is_unlisted = [&image](const Mark* mark) {
    return !mark->public_ids.contains(image.id);
  };
  if (image.pinned) return false;
  if (image.names.empty()) return std::ranges::any_of(marks, is_unlisted);
  return std::ranges::all_of(image.names, [&](const std::string& name) {
    return std::ranges::any_of(
        marks, [&](const Mark* mark) { return gives_name(*mark, name) && is_unlisted(mark); });
  });
}

}  // namespace pulld::privacy
