#include "pinning.hpp"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <cstddef>
#include <type_traits>

#include "proto/cri.pb.h"
#include "pulld/base/limits.hpp"
#include "pulld/runtime/images.hpp"
#include "pulld/runtime/methods.hpp"

namespace pulld::server {
namespace {

namespace methods = runtime::methods;

// What an image takes in the message that holds it, apart from its field's tag.
std::size_t encoded_size(const cri::Image& image) {
  const std::size_t size = image.ByteSizeLong();
  return size + google::protobuf::io::CodedOutputStream::VarintSize64(size);
}

// Marks the image if the reply, which has `reply_size` bytes, has room for the
// mark. The kubelet refuses a reply that is too large, and would then know of no image at all.
bool mark(cri::Image& image, std::size_t& reply_size) {
  if (image.pinned()) return false;
  const std::size_t rest = reply_size - encoded_size(image);
  image.set_pinned(true);
  image.set_pinned(rest + encoded_size(image) <= limits::message_bytes);
  reply_size = rest + encoded_size(image);
  return image.pinned();
}

template <class Response>
void pin(const config::Settings& settings, const std::set<std::string>& asked_by_digest,
         Response& response, const std::vector<cri::Image*>& images, std::string& reply) {
  std::vector<privacy::Image> plain;
  plain.reserve(images.size());
  for (const cri::Image* image : images) plain.push_back(runtime::to_image(*image));
  const Pins pins{asked_by_digest, plain, std::is_same_v<Response, cri::ListImagesResponse>};
  std::size_t size = response.ByteSizeLong();
  bool changed = false;
  for (std::size_t i = 0; i < images.size(); ++i) {
    if (!pins.names(plain[i], settings.pinned_images).empty()) changed |= mark(*images[i], size);
  }
  if (changed) reply = response.SerializeAsString();
}

std::string repository_of(const image::Reference& reference) {
  return reference.registry + "/" + reference.repository;
}

std::set<std::string, std::less<>> tagged_repositories(std::span<const privacy::Image> images) {
  std::set<std::string, std::less<>> repositories;
  for (const privacy::Image& image : images) {
    for (const std::string& name : image.names) {
      if (name.find('@') != std::string::npos) continue;
      if (const auto tag = image::parse_reference(name)) repositories.insert(repository_of(*tag));
    }
  }
  return repositories;
}

}  // namespace

Pins::Pins(const std::set<std::string>& asked_by_digest, std::span<const privacy::Image> images,
           bool is_whole)
    : asked_by_digest_{asked_by_digest},
      tagged_repositories_{tagged_repositories(images)},
      is_whole_{is_whole} {}

// The digest of an image that has a tag adds nothing: a pattern that matches it by its repository
// matches the tag too.
std::vector<std::string> Pins::names(const privacy::Image& image,
                                     std::span<const image::Pattern> patterns) const {
  std::vector<std::string> pinned;
  for (const std::string& name : image.names) {
    const auto reference = image::parse_reference(name);
    if (!reference) continue;
    const bool stands_alone =
        reference->digest.empty() || asked_by_digest_.contains(reference->name) ||
        (is_whole_ && !tagged_repositories_.contains(repository_of(*reference)));
    const auto pins = [&](const image::Pattern& pattern) {
      return (stands_alone || !pattern.digest.empty()) && pattern.matches(*reference);
    };
    if (std::ranges::any_of(patterns, pins)) pinned.push_back(name);
  }
  return pinned;
}

void pin_images(const config::Settings& settings, const std::set<std::string>& asked_by_digest,
                std::string_view method, std::string& reply) {
  if (settings.pinned_images.empty()) return;
  if (method == methods::image_status) {
    cri::ImageStatusResponse response;
    if (!response.ParseFromString(reply) || !response.has_image()) return;
    pin(settings, asked_by_digest, response, {response.mutable_image()}, reply);
  } else if (method == methods::list_images || method == methods::stream_images) {
    cri::ListImagesResponse response;
    if (!response.ParseFromString(reply)) return;
    auto& images = *response.mutable_images();
    pin(settings, asked_by_digest, response, {images.pointer_begin(), images.pointer_end()}, reply);
  }
}

}  // namespace pulld::server
