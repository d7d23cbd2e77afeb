#include "disk_needs.hpp"

namespace pulld::scheduler {
namespace {

Bytes times(Bytes bytes, double factor) {
  return static_cast<Bytes>(static_cast<double>(bytes) * factor);
}

}  // namespace

Bytes least_need(const Tuning& tuning, const DiskSpace& disk, const Pull& pull) {
  const Download& download = pull.download();
  if (!download.sized() || !download.ever_opened_layer()) return 0;
  Bytes need = 0;
  for (const Layer& layer : download.layers()) {
    // A layer that has arrived may be unpacked but for its last file.
    if (layer.remaining() == 0) continue;
    if (disk.holds_blobs) need += layer.remaining();
    if (disk.holds_files) need += times(layer.size, tuning.least_expansion);
  }
  return need;
}

Bytes LikelyNeeds::add(const Pull& pull) {
  const Download& download = pull.download();
  const auto& staging = download.staging();
  Bytes need = staging ? times(staging->seen().left_to_unpack, tuning_.usual_expansion) : 0;
  const auto& layers = download.layers();
  // A lazy snapshotter fetches none of them.
  const bool fetches = download.sized() && download.ever_opened_layer();
  for (auto i = static_cast<std::size_t>(download.unpacked_layers()); fetches && i < layers.size();
       ++i) {
    const Layer& layer = layers[i];
    if (layer.inherited >= layer.size || !layers_.insert(layer.digest).second) continue;
    if (disk_.holds_blobs) need += layer.remaining();
    need += times(layer.size, disk_.holds_files ? tuning_.usual_expansion : 1);
  }
  sum_ += need;
  return need;
}

}  // namespace pulld::scheduler
