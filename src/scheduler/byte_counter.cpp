#include "byte_counter.hpp"

#include <algorithm>
#include <utility>

#include "pulld/base/limits.hpp"

namespace pulld::scheduler {

Bytes ByteCounter::count(const Layer& layer, Instant pull_began, Instant now) {
  if (layer.inherited >= layer.size) return 0;
  auto found = layers_.find(layer.digest);
  if (found == layers_.end()) {
    if (layers_.size() == limits::remembered_layers) {
      layers_.erase(oldest_first_.front());
      oldest_first_.pop_front();
    }
    oldest_first_.push_back(layer.digest);
    found = layers_.try_emplace(layer.digest).first;
  }
  Counted& counted = found->second;
  if (counted.at < pull_began) counted.offset = layer.inherited;
  counted.at = now;
  const Bytes gained = layer.offset - counted.offset;
  // The offset falls when a layer is emptied, and its bytes then really come again.
  if (gained > 0 || layer.offset < layer.high_water) counted.offset = layer.offset;
  return std::max<Bytes>(gained, 0);
}

bool ByteCounter::is_complete(const Layer& layer, Instant pull_began) const {
  const auto found = layers_.find(layer.digest);
  return found != layers_.end() && found->second.at >= pull_began &&
         found->second.offset >= layer.size;
}

}  // namespace pulld::scheduler
