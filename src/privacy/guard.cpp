#include "pulld/privacy/guard.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "cover.hpp"
#include "marks.hpp"

namespace pulld::privacy {
namespace {

using namespace std::chrono_literals;

// The runtime does not acknowledge a cancel. It can make a record for as long as one of its steps
// takes, which a busy disk can stretch.
constexpr Duration settling_time = 30s;
constexpr Duration first_sweep_gap = 100ms;
constexpr int sweep_gap_factor = 4;
constexpr Duration retry_delay = 1s;

bool has_name(const Image& image, const std::string& name) {
  return std::ranges::find(image.names, name) != image.names.end();
}

}  // namespace

class Guard::Impl {
 public:
  explicit Impl(Store& store) : store_{store}, marks_{store, [this] { wake(); }} {}

  void adopt(Mark mark) {
    const auto is_known = [&mark](const Entry& entry) { return entry.mark.key == mark.key; };
    if (std::ranges::any_of(marks_.entries(), is_known)) return;
    Entry& entry = marks_.entries().emplace_back(Entry{.mark = std::move(mark), .in_force = true});
    stop(entry, false);
  }

  void begin(AttemptId id, const std::string& name, Secrecy secrecy,
             std::function<void(Clearance)> cleared) {
    Attempt& attempt = attempts_[id] = {name, secrecy, std::move(cleared)};
    for (const auto& [image_id, image] : removing_) attempt.removed.insert(image_id);
    prepare(id);
  }

  [[nodiscard]] bool disturbed(AttemptId id, const std::string& image_id) const {
    const auto attempt = attempts_.find(id);
    return attempt != attempts_.end() && attempt->second.removed.contains(image_id);
  }

  void publish(AttemptId id, const std::string& image_id) {
    const auto attempt = attempts_.find(id);
    if (attempt == attempts_.end()) return;
    marks_.make_public({image_id, {attempt->second.name}});
    if (attempt->second.entry != nullptr) attempt->second.entry->published = true;
    if (!marks_.entries().empty()) wake();
  }

  void end(AttemptId id, bool answered) {
    const auto ended = attempts_.extract(id);
    if (!ended) return;
    const Attempt& attempt = ended.mapped();
    if (attempt.entry != nullptr) stop(*attempt.entry, answered || attempt.cleared);
    // A sweep may have left a record to this attempt.
    for (Entry& entry : marks_.entries()) {
      if (!entry.exposed || entry.mark.name != attempt.name || &entry == attempt.entry) continue;
      entry.sweep_at = std::min(entry.sweep_at, store_.now());
      wake();
    }
  }

  void note_removed(const std::string& image_id) {
    marks_.make_private(image_id);
    for (auto& [id, attempt] : attempts_) {
      if (attempt.cleared) attempt.gone.insert(image_id);
    }
    if (!marks_.entries().empty()) wake();
  }

  [[nodiscard]] const Marks& marks() const { return marks_; }

  [[nodiscard]] int exposed() const {
    return static_cast<int>(std::ranges::count_if(marks_.entries(), [](const Entry& entry) {
      return entry.running ? entry.kept : entry.exposed;
    }));
  }

  void advance() {
    const Instant now = store_.now();
    std::optional<Instant> next;
    std::vector<const Entry*> over;
    bool sweep_is_due = false;
    for (const Entry& entry : marks_.entries()) {
      if (entry.running || entry.writing || sweeping_) continue;
      if (!entry.in_force || entry.sweep_at == Instant::max()) {
        over.push_back(&entry);
      } else if (entry.sweep_at <= now) {
        sweep_is_due = true;
      } else {
        next = std::min(next.value_or(entry.sweep_at), entry.sweep_at);
      }
    }
    for (const Entry* entry : over) marks_.retire(*entry);
    if (sweep_is_due) sweep();
    if (const auto again = marks_.store_changes()) next = std::min(next.value_or(*again), *again);
    if (next) store_.wake_at(*next);
  }

 private:
  struct Attempt {
    std::string name;
    Secrecy secrecy = Secrecy::none;
    std::function<void(Clearance)> cleared;  // Empty once it has run.
    Entry* entry = nullptr;
    bool awaits_removal = false;
    std::set<std::string> removed;  // The ids of the images that sweeps removed meanwhile.
    std::set<std::string> gone;     // Those that others removed, which its listing may still show.
  };

  struct Sweep {
    Instant began_at;
    std::vector<Entry*> entries;  // Those whose attempts had ended by then.
    std::vector<Image> found;
  };

  void wake() { store_.wake_at(store_.now()); }

  [[nodiscard]] bool is_private_now(const Image& image) const {
    return is_private(image, marks_.since(Instant::max()));
  }

  void clear(AttemptId id, Clearance clearance) {
    std::exchange(attempts_.at(id).cleared, nullptr)(std::move(clearance));
  }

  void prepare(AttemptId id) {
    Attempt& attempt = attempts_.at(id);
    attempt.awaits_removal = std::ranges::any_of(removing_, [&attempt](const auto& removal) {
      return has_name(removal.second, attempt.name);
    });
    if (attempt.awaits_removal) return;
    if (attempt.secrecy == Secrecy::none) return clear(id, {});
    // The entry comes before the listing, so that it hears of what is published in between.
    attempt.entry = &marks_.entries().emplace_back(
        Entry{.mark = {.name = attempt.name}, .kept = attempt.secrecy != Secrecy::until_answered});
    store_.list_images([this, id, asked_at = store_.now()](const auto& images) {
      if (!attempts_.contains(id)) return;
      if (images) return mark(id, *images, asked_at);
      marked(id, false);
    });
  }

  void mark(AttemptId id, const std::vector<Image>& images, Instant asked_at) {
    const Attempt& attempt = attempts_.at(id);
    Entry& entry = *attempt.entry;
    const auto others = marks_.since(asked_at);
    for (const Image& image : images) {
      if (!resembles(image, attempt.name) || attempt.gone.contains(image.id) ||
          is_private(image, others)) {
        continue;
      }
      if (attempt.secrecy == Secrecy::kept_if_absent && has_name(image, attempt.name)) {
        return clear(id, {Clearance::Kind::present, image.id});
      }
      entry.mark.public_ids.insert(image.id);
    }
    entry.in_force = true;
    marks_.write(entry, [this, id](bool written) {
      if (attempts_.contains(id)) marked(id, written);
    });
  }

  void marked(AttemptId id, bool written) {
    Entry& entry = *attempts_.at(id).entry;
    if (!written)
      return clear(id, {entry.kept ? Clearance::Kind::unmarked : Clearance::Kind::send});
    // This mark does the work of the earlier ones for its name, which a pull's pauses would pile
    // up.
    for (Entry& earlier : marks_.entries()) {
      if (earlier.running || earlier.mark.name != entry.mark.name || sweeping_) continue;
      entry.settled_at = std::max(entry.settled_at, earlier.settled_at);
      entry.exposed |= std::exchange(earlier.exposed, false);
      earlier.sweep_at = Instant::max();
    }
    clear(id, {});
  }

  void stop(Entry& entry, bool is_certain) {
    const Instant now = store_.now();
    entry.running = false;
    entry.sweep_gap = first_sweep_gap;
    if (!is_certain) entry.settled_at = now + settling_time;
    entry.exposed = entry.in_force && (entry.exposed || !entry.published);
    const bool is_over = !entry.exposed && entry.settled_at <= now;
    entry.sweep_at = is_over ? Instant::max() : now + (is_certain ? Duration{} : first_sweep_gap);
    wake();
  }

  // Finds the private records, and removes those that no attempt is still working on.
  void sweep() {
    sweeping_ = true;
    const auto sweep = std::make_shared<Sweep>(Sweep{.began_at = store_.now()});
    for (Entry& entry : marks_.entries()) {
      if (!entry.running && entry.sweep_at <= sweep->began_at) sweep->entries.push_back(&entry);
    }
    store_.list_images([this, sweep](const std::optional<std::vector<Image>>& images) {
      if (!images) return end_sweep(*sweep, false);
      const auto marks = marks_.since(Instant::max());
      std::ranges::copy_if(*images, std::back_inserter(sweep->found),
                           [&marks](const Image& image) { return is_private(image, marks); });
      note_nameless(sweep->found);
      if (std::ranges::none_of(sweep->found, std::bind_front(&Impl::may_remove, this))) {
        return end_sweep(*sweep, true);
      }
      store_.list_used([this, sweep](const auto& used) { remove_unused(sweep, used); });
    });
  }

  void note_nameless(const std::vector<Image>& images) {
    auto before = std::exchange(nameless_since_, {});
    for (const Image& image : images) {
      if (!image.names.empty()) continue;
      nameless_since_.insert(*before.try_emplace(image.id, store_.now()).first);
    }
  }

  [[nodiscard]] bool may_remove(const Image& image) const {
    // Any pull's image may be without a name for an instant.
    if (image.names.empty() && store_.now() < nameless_since_.at(image.id) + retry_delay) {
      return false;
    }
    return is_private_now(image) && std::ranges::none_of(attempts_, [&image](const auto& attempt) {
             return has_name(image, attempt.second.name);
           });
  }

  void remove_unused(const std::shared_ptr<Sweep>& sweep, const std::set<std::string>& used) {
    const auto is_used = [&used](const std::string& name) { return used.contains(name); };
    for (const Image& image : sweep->found) {
      // The kubelet has it, as when pulld died just after answering.
      if (is_used(image.id) || std::ranges::any_of(image.names, is_used)) marks_.make_public(image);
      if (!may_remove(image)) continue;
      removing_.emplace(image.id, image);
      for (auto& [id, attempt] : attempts_) attempt.removed.insert(image.id);
      store_.remove_image(image.id, [this, sweep, id = image.id] { removed(*sweep, id); });
    }
    if (removing_.empty()) end_sweep(*sweep, true);
  }

  void removed(const Sweep& sweep, const std::string& image_id) {
    removing_.erase(image_id);
    if (removing_.empty()) end_sweep(sweep, true);
    std::vector<AttemptId> waiting;
    for (const auto& [id, attempt] : attempts_) {
      if (attempt.awaits_removal) waiting.push_back(id);
    }
    for (const AttemptId id : waiting) {
      if (attempts_.contains(id)) prepare(id);
    }
  }

  // Only a listing without the record shows that it is gone.
  void end_sweep(const Sweep& sweep, bool listed) {
    const Instant now = store_.now();
    for (Entry* entry : sweep.entries) {
      entry->exposed = !listed || std::ranges::any_of(sweep.found, [entry](const Image& image) {
        return may_have_made(entry->mark, image);
      });
      const Duration gap = entry->sweep_gap;
      entry->sweep_gap = std::min(gap * sweep_gap_factor, settling_time);
      if (entry->exposed) {
        entry->sweep_at = now + std::min(gap, retry_delay);
      } else if (sweep.began_at < entry->settled_at) {
        entry->sweep_at = std::min(now + gap, entry->settled_at);
      } else {
        entry->sweep_at = Instant::max();
      }
    }
    sweeping_ = false;
    wake();
  }

  Store& store_;
  Marks marks_;
  std::map<AttemptId, Attempt> attempts_;
  bool sweeping_ = false;  // No entry is retired meanwhile.
  std::map<std::string, Image> removing_;
  std::map<std::string, Instant> nameless_since_;
};

Guard::Guard(Store& store) : impl_{std::make_unique<Impl>(store)} {}

Guard::~Guard() = default;

void Guard::adopt(Mark mark) {
  impl_->adopt(std::move(mark));
}

void Guard::begin(AttemptId attempt, const std::string& name, Secrecy secrecy,
                  std::function<void(Clearance)> cleared) {
  impl_->begin(attempt, name, secrecy, std::move(cleared));
}

bool Guard::disturbed(AttemptId attempt, const std::string& image_id) const {
  return impl_->disturbed(attempt, image_id);
}

void Guard::publish(AttemptId attempt, const std::string& image_id) {
  impl_->publish(attempt, image_id);
}

void Guard::end(AttemptId attempt, bool answered) {
  impl_->end(attempt, answered);
}

void Guard::note_removed(const std::string& image_id) {
  impl_->note_removed(image_id);
}

bool Guard::hides(const Image& image, Instant asked_at) const {
  return is_private(image, impl_->marks().since(asked_at));
}

bool Guard::may_hide(Instant asked_at) const {
  return !impl_->marks().since(asked_at).empty();
}

int Guard::exposed() const {
  return impl_->exposed();
}

bool Guard::at_rest() const {
  return exposed() == 0 && impl_->marks().are_stored();
}

void Guard::advance() {
  impl_->advance();
}

}  // namespace pulld::privacy
