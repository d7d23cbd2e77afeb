#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client.hpp"
#include "pulld/runtime/images.hpp"

namespace pulld::cri {
class ListContainersResponse;
}  // namespace pulld::cri

// What CRI says about the images on the node.
namespace pulld::runtime {

// The ids and names by which the containers refer to their images.
std::set<std::string> images_in_use(const cri::ListContainersResponse& containers);

// Private images are among them. The list is empty after a failure.
void list_images(Client& client,
                 std::function<void(std::optional<std::vector<privacy::Image>>)> done);

}  // namespace pulld::runtime
