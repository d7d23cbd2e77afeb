#pragma once

#include <deque>
#include <functional>
#include <list>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/privacy/store.hpp"

namespace pulld::privacy {

struct Entry {
  Mark mark;
  bool in_force = false;  // Its public images are known, so it can hide the others.
  bool running = true;
  bool kept = false;     // No caller will publish its image.
  bool exposed = false;  // No sweep has found it clean since its attempt ended.
  bool published = false;
  bool writing = false;
  bool outdated = false;  // The stored copy lists other public images.
  Instant settled_at{};   // From then on, no attempt for its name can make a record.
  Instant sweep_at{};
  Duration sweep_gap{};
  Instant write_at{};
};

// The marks in force, and their copies in the runtime.
class Marks {
 public:
  // `changed` runs after each answer of the store.
  Marks(Store& store, std::function<void()> changed)
      : store_{store}, changed_{std::move(changed)} {}

  [[nodiscard]] std::list<Entry>& entries() { return entries_; }
  [[nodiscard]] const std::list<Entry>& entries() const { return entries_; }
  // Those that have been in force at any time since then.
  [[nodiscard]] std::vector<const Mark*> since(Instant then) const;
  [[nodiscard]] bool are_stored() const;

  void write(Entry& entry, Store::Done done);
  // The entry must not be being written.
  void retire(const Entry& entry);
  void make_public(const Image& image);
  void make_private(const std::string& image_id);

  // Brings the stored copies up to date, and returns when to try again.
  std::optional<Instant> store_changes();

 private:
  Store& store_;
  std::function<void()> changed_;
  std::list<Entry> entries_;
  // A reply that the runtime made while a mark was in force may arrive after its end.
  std::deque<std::pair<Instant, Mark>> retired_;
  std::vector<std::string> to_erase_;
  int erasing_ = 0;
  Instant erase_at_{};
};

}  // namespace pulld::privacy
