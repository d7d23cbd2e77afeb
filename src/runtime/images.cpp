#include "images.hpp"

#include <utility>

#include "proto/cri.pb.h"
#include "pulld/runtime/methods.hpp"

namespace pulld::runtime {
namespace {

constexpr Duration patience = std::chrono::seconds{5};

}  // namespace

privacy::Image to_image(const cri::Image& image) {
  privacy::Image plain{
      image.id(), {image.repo_tags().begin(), image.repo_tags().end()}, image.pinned()};
  plain.names.insert(plain.names.end(), image.repo_digests().begin(), image.repo_digests().end());
  return plain;
}

std::set<std::string> images_in_use(const cri::ListContainersResponse& containers) {
  std::set<std::string> in_use;
  for (const cri::Container& container : containers.containers()) {
    in_use.insert({container.image_id(), container.image_ref(), container.image().image()});
  }
  return in_use;
}

void list_images(Client& client,
                 std::function<void(std::optional<std::vector<privacy::Image>>)> done) {
  client.call({.method = std::string{methods::list_images}, .deadline = within(patience)},
              std::string{}, [done = std::move(done)](const rpc::Reply& reply) {
                cri::ListImagesResponse response;
                if (!reply.status.ok() || !response.ParseFromString(reply.body)) return done({});
                std::vector<privacy::Image> images;
                for (const cri::Image& image : response.images()) images.push_back(to_image(image));
                done(std::move(images));
              });
}

std::string pulled_id(const std::string& response) {
  cri::PullImageResponse parsed;
  return parsed.ParseFromString(response) ? parsed.image_ref() : std::string{};
}

std::string pull_response(const std::string& image_id) {
  cri::PullImageResponse response;
  response.set_image_ref(image_id);
  return response.SerializeAsString();
}

}  // namespace pulld::runtime
