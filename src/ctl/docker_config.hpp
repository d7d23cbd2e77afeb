#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pulld/base/redact.hpp"
#include "pulld/image/reference.hpp"

namespace pulld::ctl {

// The login for an image in a Docker config.json: the entry for its registry with the longest
// matching path. Throws a Failure that names `source` and never quotes `text`.
std::optional<Credentials> find_login(std::string_view text, const std::string& source,
                                      const image::Reference& image);

}  // namespace pulld::ctl
