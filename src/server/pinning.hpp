#pragma once

#include <string>
#include <string_view>

#include "pulld/config/settings.hpp"

namespace pulld::server {

// Marks the images that `settings` pins, in a reply to this method. Every other field keeps its
// value, known or not; a reply with nothing to mark keeps its very bytes. A mark is left out if it
// would take the reply over limits::message_bytes.
void pin_images(const config::Settings& settings, std::string_view method, std::string& reply);

}  // namespace pulld::server
