#include "runtime.hpp"

#include <algorithm>
#include <utility>

namespace pulld::simulation {

void RecordStore::later(std::function<void()> task) {
  agenda_.after(dice_.log_uniform(0.001, dice_.chance(0.05) ? 2 : 0.05), std::move(task));
}

void RecordStore::pull(const std::shared_ptr<Pull>& pull) {
  agenda_.after(dice_.log_uniform(0.01, 3), [this, pull] {
    if (pull->was_cancelled && dice_.chance(0.7)) return;
    if (pull->done && dice_.chance(0.1)) return std::exchange(pull->done, nullptr)(false);
    const std::string repository = pull->name.substr(0, pull->name.find_first_of(":@"));
    std::vector<std::string> names{repository + "@" + pull->image_id, pull->name, pull->image_id};
    // CRI's view of the name's record may come before that of the id's, or after.
    if (dice_.chance(0.5)) std::swap(names[1], names[2]);
    make_records(pull, std::move(names));
  });
}

void RecordStore::make_records(const std::shared_ptr<Pull>& pull, std::vector<std::string> names) {
  if (names.empty()) {
    if (pull->done) std::exchange(pull->done, nullptr)(true);
    return;
  }
  records_[names.back()] = pull->image_id;
  names.pop_back();
  later([this, pull, names = std::move(names)] { make_records(pull, names); });
}

void RecordStore::remove(const std::string& image_id, bool may_crash, std::function<void()> gone) {
  const bool crashes = may_crash && dice_.chance(0.05);
  std::erase_if(records_, [&](const auto& record) {
    return record.second == image_id && !(crashes && dice_.chance(0.5));
  });
  later(std::move(gone));
}

std::vector<privacy::Image> RecordStore::images() const {
  std::map<std::string, privacy::Image> by_id;
  for (const auto& [name, id] : records_) {
    by_id[id].id = id;
    if (name != id) by_id[id].names.push_back(name);
  }
  std::vector<privacy::Image> all;
  all.reserve(by_id.size());
  for (auto& [id, image] : by_id) all.push_back(std::move(image));
  return all;
}

bool RecordStore::has(const std::string& image_id) const {
  return std::ranges::any_of(records_,
                             [&](const auto& record) { return record.second == image_id; });
}

}  // namespace pulld::simulation
