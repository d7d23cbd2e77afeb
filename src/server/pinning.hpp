#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/config/settings.hpp"
#include "pulld/privacy/store.hpp"

namespace pulld::server {

// A pin follows its tag. An image keeps its digest when its tag moves on, so the digest of an image
// without a tag pins it only if someone has named that digest, or if no image of its repository
// has a tag.
class Pins {
 public:
  // `images` are all those on the node, if `is_whole`.
  Pins(const std::set<std::string>& asked_by_digest, std::span<const privacy::Image> images,
       bool is_whole);

  // The names by which the patterns pin the image.
  [[nodiscard]] std::vector<std::string> names(const privacy::Image& image,
                                               std::span<const image::Pattern> patterns) const;

 private:
  const std::set<std::string>& asked_by_digest_;
  std::set<std::string, std::less<>> tagged_repositories_;
  bool is_whole_;
};

// Marks the images that `settings` pins, in a reply to this method. Every other field keeps its
// value, known or not; a reply with nothing to mark keeps its very bytes. A mark is left out if it
// would take the reply over limits::message_bytes.
void pin_images(const config::Settings& settings, const std::set<std::string>& asked_by_digest,
                std::string_view method, std::string& reply);

}  // namespace pulld::server
