#pragma once

#include <string>

#include "pulld/privacy/store.hpp"

namespace pulld::cri {
class Image;
}

// CRI's messages about images, as plain values.
namespace pulld::runtime {

privacy::Image to_image(const cri::Image& image);

// The image's id in a PullImageResponse, and the other way round.
std::string pulled_id(const std::string& response);
std::string pull_response(const std::string& image_id);

}  // namespace pulld::runtime
