#include "simulation/model/store.hpp"

#include <algorithm>

namespace pulld::simulation {

void Stored::let_go() {
  if (--holders > 0) return;
  empty();
  partial = committed = unpacked = false;
}

void Stored::empty() {
  received = written = 0;
  corrupt = false;
}

void Lease::hold(Stored& stored) {
  if (holds(stored)) return;
  held.push_back(&stored);
  stored.hold();
}

bool Lease::holds(const Stored& stored) const {
  return std::ranges::find(held, &stored) != held.end();
}

void Lease::release() {
  for (Stored* stored : held) stored->let_go();
  held.clear();
}

Store::Store(const Scenario& scenario) : scenario_{scenario}, versions_(scenario.images.size()) {
  for (std::size_t image = 0; image < scenario.images.size(); ++image) {
    if (scenario.images[image].missing_bytes() == 0) add_image(resolve(image, 0));
  }
}

Stored& Store::entry(const Blob& blob) {
  const auto [found, is_new] = blobs_.try_emplace(blob.digest);
  Stored& stored = found->second;
  if (is_new) stored.blob = blob;
  if (is_new && blob.present) {
    stored.received = stored.written = blob.size;
    stored.committed = stored.unpacked = true;
    stored.hold();
  }
  return stored;
}

Version Store::make_version(const Image& image, const std::string& suffix) {
  Version version{.manifest = &entry({image.name + "-manifest" + suffix}),
                  .config = &entry({image.name + "-config" + suffix})};
  for (const Blob& blob : image.layers) {
    const bool replaced = &blob == &image.layers.back() && !suffix.empty();
    version.layers.push_back(&entry(replaced ? Blob{blob.digest + suffix, blob.size} : blob));
  }
  return version;
}

Version& Store::resolve(std::size_t image, double now) {
  const bool moved = now >= scenario_.images[image].moves_at;
  auto& version = versions_[image].at(moved ? 1 : 0);
  if (!version) version = make_version(scenario_.images[image], moved ? "-pushed" : "");
  return *version;
}

bool Store::has(std::size_t image) const {
  return std::ranges::any_of(versions_[image],
                             [](const auto& version) { return version && version->on_node; });
}

double Store::disk_use() const {
  double sum = 0;
  for (const auto& [digest, stored] : blobs_) {
    if (stored.blob.present) continue;
    sum += stored.written + (stored.unpacked ? scenario_.disk.expansion * stored.blob.size : 0);
  }
  return sum;
}

void Store::add_image(Version& version) {
  version.on_node = true;
  for (Stored* metadata : {version.manifest, version.config}) {
    metadata->committed = true;
    metadata->hold();
  }
  for (Stored* layer : version.layers) layer->hold();
}

}  // namespace pulld::simulation
