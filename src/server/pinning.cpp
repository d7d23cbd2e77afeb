#include "pinning.hpp"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <cstddef>

#include "proto/cri.pb.h"
#include "pulld/base/limits.hpp"
#include "pulld/config/rules.hpp"
#include "pulld/runtime/methods.hpp"

namespace pulld::server {
namespace {

namespace methods = runtime::methods;

// What an image takes in the message that holds it, apart from its field's tag.
std::size_t encoded_size(const cri::Image& image) {
  const std::size_t size = image.ByteSizeLong();
  return size + google::protobuf::io::CodedOutputStream::VarintSize64(size);
}

// Marks the image if it is pinned and the reply, which has `reply_size` bytes, has room for the
// mark. The kubelet refuses a reply that is too large, and would then know of no image at all.
bool pin(const config::Settings& settings, cri::Image& image, std::size_t& reply_size) {
  const auto any_pinned = [&settings](const auto& names) {
    return std::any_of(names.begin(), names.end(), [&settings](const std::string& name) {
      return config::is_pinned(settings, name);
    });
  };
  if (image.pinned() || !(any_pinned(image.repo_tags()) || any_pinned(image.repo_digests()))) {
    return false;
  }
  const std::size_t rest = reply_size - encoded_size(image);
  image.set_pinned(true);
  image.set_pinned(rest + encoded_size(image) <= limits::message_bytes);
  reply_size = rest + encoded_size(image);
  return image.pinned();
}

void pin_list(const config::Settings& settings, std::string& reply) {
  cri::ListImagesResponse response;
  if (!response.ParseFromString(reply)) return;
  std::size_t size = response.ByteSizeLong();
  bool changed = false;
  for (cri::Image& image : *response.mutable_images())
    changed = pin(settings, image, size) || changed;
  if (changed) reply = response.SerializeAsString();
}

void pin_status(const config::Settings& settings, std::string& reply) {
  cri::ImageStatusResponse response;
  if (!response.ParseFromString(reply) || !response.has_image()) return;
  std::size_t size = response.ByteSizeLong();
  if (pin(settings, *response.mutable_image(), size)) reply = response.SerializeAsString();
}

}  // namespace

void pin_images(const config::Settings& settings, std::string_view method, std::string& reply) {
  if (settings.pinned_images.empty()) return;
  if (method == methods::image_status) {
    pin_status(settings, reply);
  } else if (method == methods::list_images || method == methods::stream_images) {
    pin_list(settings, reply);
  }
}

}  // namespace pulld::server
