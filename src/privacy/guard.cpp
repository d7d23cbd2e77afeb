#include "pulld/privacy/guard.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "cover.hpp"
#include "marks.hpp"
#include "sweeper.hpp"

namespace pulld::privacy {
namespace {

constexpr Duration first_sweep_gap = std::chrono::milliseconds{100};

}  // namespace

class Guard::Impl final : private Sweeper::Attempts {
 public:
  explicit Impl(Store& store) : store_{store}, marks_{store, [this] { wake(); }} {}

  void adopt(Mark mark) {
    const auto is_known = [&mark](const Entry& entry) { return entry.mark.key == mark.key; };
    if (std::ranges::any_of(marks_.entries(), is_known)) return;
    Entry& entry = marks_.entries().emplace_back(Entry{.mark = std::move(mark), .in_force = true});
    stop(entry, false);
  }

  void end_adoption() {
    adopting_ = false;
    prepare_waiting();
  }

  void begin(AttemptId id, const std::string& name, Secrecy secrecy,
             std::function<void(Clearance)> cleared) {
    Attempt& attempt = attempts_[id] = {name, secrecy, std::move(cleared)};
    for (const auto& [image_id, image] : sweeper_.removing()) attempt.removed.insert(image_id);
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
      if (entry.running || entry.writing || sweeper_.is_running()) continue;
      if (!entry.in_force || entry.sweep_at == Instant::max()) {
        over.push_back(&entry);
      } else if (entry.sweep_at <= now) {
        sweep_is_due = true;
      } else {
        next = std::min(next.value_or(entry.sweep_at), entry.sweep_at);
      }
    }
    for (const Entry* entry : over) marks_.retire(*entry);
    if (sweep_is_due) sweeper_.start();
    if (const auto again = marks_.store_changes()) next = std::min(next.value_or(*again), *again);
    if (next) store_.wake_at(*next);
  }

 private:
  struct Attempt {
    std::string name;
    Secrecy secrecy = Secrecy::none;
    std::function<void(Clearance)> cleared;  // Empty once it has run.
    Entry* entry = nullptr;
    bool waits = false;  // For the adoption to end, or for the removal of an image of its name.
    std::set<std::string> removed;  // The ids of the images that sweeps removed meanwhile.
    std::set<std::string> gone;     // Those that others removed, which its listing may still show.
  };

  void wake() { store_.wake_at(store_.now()); }

  void clear(AttemptId id, Clearance clearance) {
    std::exchange(attempts_.at(id).cleared, nullptr)(std::move(clearance));
  }

  void prepare(AttemptId id) {
    Attempt& attempt = attempts_.at(id);
    const auto is_namesake = [&attempt](const auto& removal) {
      return has_name(removal.second, attempt.name);
    };
    attempt.waits = adopting_ || std::ranges::any_of(sweeper_.removing(), is_namesake);
    if (attempt.waits) return;
    if (attempt.secrecy == Secrecy::none) return clear(id, {});
    // The entry comes before the listing, so that it hears of what is published in between.
    attempt.entry = &marks_.entries().emplace_back(
        Entry{.mark = {.name = attempt.name}, .kept = attempt.secrecy == Secrecy::kept});
    store_.list_images([this, id, asked_at = store_.now()](const auto& images) {
      if (!attempts_.contains(id)) return;
      if (images) return mark(id, *images, asked_at);
      marked(id, false);
    });
  }

  void prepare_waiting() {
    std::vector<AttemptId> waiting;
    for (const auto& [id, attempt] : attempts_) {
      if (attempt.waits) waiting.push_back(id);
    }
    for (const AttemptId id : waiting) {
      if (attempts_.contains(id)) prepare(id);
    }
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
      if (entry.kept && has_name(image, attempt.name)) {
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
    // A pull's pauses would pile up marks. This one does the work of those that hide no more.
    for (Entry& earlier : marks_.entries()) {
      if (earlier.running || earlier.mark.name != entry.mark.name || sweeper_.is_running() ||
          !std::ranges::includes(earlier.mark.public_ids, entry.mark.public_ids)) {
        continue;
      }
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

  [[nodiscard]] bool is_being_pulled(const Image& image) const override {
    return std::ranges::any_of(
        attempts_, [&image](const auto& attempt) { return has_name(image, attempt.second.name); });
  }

  void removal_began(const std::string& image_id) override {
    for (auto& [id, attempt] : attempts_) attempt.removed.insert(image_id);
  }

  void removal_ended() override { prepare_waiting(); }

  Store& store_;
  Marks marks_;
  Sweeper sweeper_{store_, marks_, *this};
  std::map<AttemptId, Attempt> attempts_;
  bool adopting_ = true;
};

Guard::Guard(Store& store) : impl_{std::make_unique<Impl>(store)} {}

Guard::~Guard() = default;

void Guard::adopt(Mark mark) {
  impl_->adopt(std::move(mark));
}

void Guard::end_adoption() {
  impl_->end_adoption();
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
