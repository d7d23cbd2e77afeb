#include "pinning.hpp"

#include <algorithm>

#include "proto/cri.pb.h"
#include "pulld/config/rules.hpp"
#include "pulld/runtime/methods.hpp"

namespace pulld::server {
namespace {

namespace methods = runtime::methods;

// True if that changed the image.
bool pin(const config::Settings& settings, cri::Image& image) {
  const auto any_pinned = [&settings](const auto& names) {
    return std::any_of(names.begin(), names.end(), [&settings](const std::string& name) {
      return config::is_pinned(settings, name);
    });
  };
  if (image.pinned() || !(any_pinned(image.repo_tags()) || any_pinned(image.repo_digests()))) {
    return false;
  }
  image.set_pinned(true);
  return true;
}

void pin_list(const config::Settings& settings, std::string& reply) {
  cri::ListImagesResponse response;
  if (!response.ParseFromString(reply)) return;
  bool changed = false;
  for (cri::Image& image : *response.mutable_images()) changed = pin(settings, image) || changed;
  if (changed) reply = response.SerializeAsString();
}

void pin_status(const config::Settings& settings, std::string& reply) {
  cri::ImageStatusResponse response;
  if (response.ParseFromString(reply) && response.has_image() &&
      pin(settings, *response.mutable_image())) {
    reply = response.SerializeAsString();
  }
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
