#include "marks.hpp"

#include <algorithm>

#include "cover.hpp"

namespace pulld::privacy {
namespace {

using namespace std::chrono_literals;

constexpr Duration retry_delay = 1s;
// Well over the time that the kubelet waits for a reply.
constexpr Duration longest_call = 5min;

}  // namespace

std::vector<const Mark*> Marks::since(Instant then) const {
  std::vector<const Mark*> marks;
  for (const Entry& entry : entries_) {
    if (entry.in_force) marks.push_back(&entry.mark);
  }
  for (auto last = retired_.rbegin(); last != retired_.rend() && last->first >= then; ++last) {
    marks.push_back(&last->second);
  }
  return marks;
}

bool Marks::are_stored() const {
  return to_erase_.empty() && erasing_ == 0 && std::ranges::none_of(entries_, [](const Entry& one) {
           return one.writing || one.outdated;
         });
}

// The new copy comes before the old one goes, so a crash in between leaves the stricter of the two.
void Marks::write(Entry& entry, Store::Done done) {
  Mark copy = entry.mark;
  copy.key = store_.new_key();
  entry.writing = true;
  entry.outdated = false;
  store_.write_mark(copy, [this, &entry, key = copy.key, done = std::move(done)](bool written) {
    entry.writing = false;
    entry.outdated |= !written;
    entry.write_at = written ? Instant{} : store_.now() + retry_delay;
    std::string surplus = written ? std::exchange(entry.mark.key, key) : key;
    if (!surplus.empty()) to_erase_.push_back(std::move(surplus));
    done(written);
    changed_();
  });
}

void Marks::retire(const Entry& entry) {
  const Instant now = store_.now();
  while (!retired_.empty() && retired_.front().first + longest_call < now) retired_.pop_front();
  if (!entry.mark.key.empty()) to_erase_.push_back(entry.mark.key);
  if (entry.in_force) retired_.emplace_back(now, entry.mark);
  entries_.remove_if([&entry](const Entry& other) { return &other == &entry; });
}

// Marks of other repositories could hide it only once it has no name, so their copies can stay.
void Marks::make_public(const Image& image) {
  for (Entry& entry : entries_) {
    if (entry.mark.public_ids.insert(image.id).second && resembles(image, entry.mark.name)) {
      entry.outdated = entry.in_force;
    }
  }
}

void Marks::make_private(const std::string& image_id) {
  for (Entry& entry : entries_) {
    if (entry.mark.public_ids.erase(image_id) > 0) entry.outdated = entry.in_force;
  }
}

std::optional<Instant> Marks::store_changes() {
  const Instant now = store_.now();
  std::optional<Instant> again;
  for (Entry& entry : entries_) {
    if (!entry.outdated || entry.writing) continue;
    if (entry.write_at <= now) {
      write(entry, [](bool) {});
    } else {
      again = std::min(again.value_or(entry.write_at), entry.write_at);
    }
  }
  if (to_erase_.empty()) return again;
  if (erase_at_ > now) return std::min(again.value_or(erase_at_), erase_at_);
  for (const std::string& key : std::exchange(to_erase_, {})) {
    ++erasing_;
    store_.erase_mark(key, [this, key](bool erased) {
      --erasing_;
      if (!erased) {
        to_erase_.push_back(key);
        erase_at_ = store_.now() + retry_delay;
      }
      changed_();
    });
  }
  return again;
}

}  // namespace pulld::privacy
