#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "marks.hpp"

namespace pulld::privacy {

// The runtime does not acknowledge a cancel. It can make a record for as long as one of its steps
// takes, which a busy disk can stretch.
inline constexpr Duration settling_time = std::chrono::seconds{30};

// Finds the private records, removes them, and tells each mark when to look again.
class Sweeper {
 public:
  class Attempts {
   public:
    virtual ~Attempts() = default;

    [[nodiscard]] virtual bool is_being_pulled(const Image& image) const = 0;
    virtual void removal_began(const std::string& image_id) = 0;
    virtual void removal_ended() = 0;
  };

  Sweeper(Store& store, Marks& marks, Attempts& attempts)
      : store_{store}, marks_{marks}, attempts_{attempts} {}

  // Sweeps for the entries whose time has come. It wakes the guard when it is done, and no entry
  // may be retired until then.
  void start();
  [[nodiscard]] bool is_running() const { return running_; }
  // By id.
  [[nodiscard]] const std::map<std::string, Image>& removing() const { return removing_; }

 private:
  struct Sweep {
    Instant began_at;
    std::vector<Entry*> entries;  // Those whose attempts had ended by then.
    std::vector<Image> found;
  };
  using SweepPtr = std::shared_ptr<Sweep>;

  void listed(const SweepPtr& sweep, const std::vector<Image>& images);
  void note_nameless(const std::vector<Image>& images);
  [[nodiscard]] bool may_remove(const Image& image) const;
  void remove_all_but(const SweepPtr& sweep, const std::set<std::string>& open);
  void removed(const Sweep& sweep, const std::string& image_id);
  void end(const Sweep& sweep, bool was_listed);

  Store& store_;
  Marks& marks_;
  Attempts& attempts_;
  bool running_ = false;
  std::map<std::string, Image> removing_;
  std::map<std::string, Instant> nameless_since_;
};

}  // namespace pulld::privacy
