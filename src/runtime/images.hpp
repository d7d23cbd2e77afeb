#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client.hpp"
#include "pulld/privacy/store.hpp"

namespace pulld::cri {
class Image;
class ListContainersResponse;
}  // namespace pulld::cri

// What CRI says about the images on the node.
namespace pulld::runtime {

privacy::Image to_image(const cri::Image& image);

// The ids and names by which the containers refer to their images.
std::set<std::string> images_in_use(const cri::ListContainersResponse& containers);

// Private images are among them. The list is empty after a failure.
void list_images(Client& client, std::function<void(std::optional<std::vector<privacy::Image>>)> done);

// The image's id in a PullImageResponse, and the other way round.
std::string pulled_id(const std::string& response);
std::string pull_response(const std::string& image_id);

}  // namespace pulld::runtime
