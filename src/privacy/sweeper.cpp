#include "sweeper.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "cover.hpp"

namespace pulld::privacy {
namespace {

constexpr int gap_factor = 4;
constexpr Duration retry_delay = std::chrono::seconds{1};

}  // namespace

void Sweeper::start() {
  running_ = true;
  const auto sweep = std::make_shared<Sweep>(Sweep{.began_at = store_.now()});
  for (Entry& entry : marks_.entries()) {
    if (!entry.running && entry.sweep_at <= sweep->began_at) sweep->entries.push_back(&entry);
  }
  store_.list_images([this, sweep](const std::optional<std::vector<Image>>& images) {
    if (!images) return end(*sweep, false);
    listed(sweep, *images);
  });
}

void Sweeper::listed(const SweepPtr& sweep, const std::vector<Image>& images) {
  const auto marks = marks_.since(Instant::max());
  std::ranges::copy_if(images, std::back_inserter(sweep->found),
                       [&marks](const Image& image) { return is_private(image, marks); });
  note_nameless(sweep->found);
  if (sweep->found.empty()) return end(*sweep, true);
  store_.find_open(sweep->found, [this, sweep](const auto& open) {
    if (!open) return end(*sweep, true);
    remove_all_but(sweep, *open);
  });
}

void Sweeper::note_nameless(const std::vector<Image>& images) {
  auto before = std::exchange(nameless_since_, {});
  for (const Image& image : images) {
    if (!image.names.empty()) continue;
    nameless_since_.insert(*before.try_emplace(image.id, store_.now()).first);
  }
}

bool Sweeper::may_remove(const Image& image) const {
  // Any pull's image may be without a name for an instant.
  if (image.names.empty() && store_.now() < nameless_since_.at(image.id) + retry_delay) {
    return false;
  }
  return is_private(image, marks_.since(Instant::max())) && !attempts_.is_being_pulled(image);
}

void Sweeper::remove_all_but(const SweepPtr& sweep, const std::set<std::string>& open) {
  for (const Image& image : sweep->found) {
    // The kubelet has it, as when pulld died just after answering; or an operator imported it.
    if (open.contains(image.id)) marks_.make_public(image);
    if (!may_remove(image)) continue;
    removing_.emplace(image.id, image);
    attempts_.removal_began(image.id);
    store_.remove_image(image.id, [this, sweep, id = image.id] { removed(*sweep, id); });
  }
  if (removing_.empty()) end(*sweep, true);
}

void Sweeper::removed(const Sweep& sweep, const std::string& image_id) {
  removing_.erase(image_id);
  if (removing_.empty()) end(sweep, true);
  attempts_.removal_ended();
}

// Only a listing without the record shows that it is gone.
void Sweeper::end(const Sweep& sweep, bool was_listed) {
  const Instant now = store_.now();
  for (Entry* entry : sweep.entries) {
    entry->exposed = !was_listed || std::ranges::any_of(sweep.found, [entry](const Image& image) {
      return may_have_made(entry->mark, image);
    });
    const Duration gap = entry->sweep_gap;
    entry->sweep_gap = std::min(gap * gap_factor, settling_time);
    if (entry->exposed) {
      entry->sweep_at = now + std::min(gap, retry_delay);
    } else if (sweep.began_at < entry->settled_at) {
      entry->sweep_at = std::min(now + gap, entry->settled_at);
    } else {
      entry->sweep_at = Instant::max();
    }
  }
  running_ = false;
  store_.wake_at(now);
}

}  // namespace pulld::privacy
