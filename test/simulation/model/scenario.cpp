#include "simulation/model/scenario.hpp"

#include <algorithm>
#include <cmath>

namespace pulld::simulation {

bool any_covers(const std::vector<Period>& periods, double time) {
  return std::ranges::any_of(periods, [time](const Period& period) { return period.covers(time); });
}

double Image::missing_bytes() const {
  double sum = 0;
  for (const Blob& blob : layers) sum += blob.present ? 0 : blob.size;
  return sum;
}

Image& Scenario::add_image(double megabytes, Fault fault, int layers) {
  Image image{.name = "image" + std::to_string(images.size()), .fault = fault};
  for (int i = 0; i < layers; ++i) {
    image.layers.push_back(
        {image.name + "-" + std::to_string(i), std::ceil(megabytes * 1e6 / layers)});
  }
  return images.emplace_back(std::move(image));
}

Pod& Scenario::add_pod(double at) {
  pods.push_back({.at = at, .images = {images.size() - 1}});
  return pods.back();
}

Pod& Scenario::add(double at, double megabytes, Fault fault, int layers) {
  add_image(megabytes, fault, layers);
  return add_pod(at);
}

scheduler::Policy adaptive_policy() {
  return {.adaptive = true, .max_parallel = 16};
}

scheduler::Policy fixed_policy(std::optional<int> slots) {
  return {.max_parallel = slots};
}

}  // namespace pulld::simulation
