#include "size_memory.hpp"

#include "pulld/base/limits.hpp"

namespace pulld::scheduler {

void SizeMemory::remember(const std::string& image, Bytes size) {
  typical_ += (static_cast<double>(size) - typical_) / (by_name_.empty() ? 1 : 8);
  const std::size_t name = std::hash<std::string>{}(image);
  if (const auto old = by_name_.find(name); old != by_name_.end()) newest_first_.erase(old->second);
  newest_first_.push_front({name, size});
  by_name_[name] = newest_first_.begin();
  if (by_name_.size() > limits::remembered_images) {
    by_name_.erase(newest_first_.back().name);
    newest_first_.pop_back();
  }
}

std::optional<Bytes> SizeMemory::recall(const std::string& image) const {
  const auto entry = by_name_.find(std::hash<std::string>{}(image));
  if (entry == by_name_.end()) return std::nullopt;
  return entry->second->size;
}

}  // namespace pulld::scheduler
