#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/scheduler/ids.hpp"

namespace pulld::runtime {

// Tells which of CRI-O's staging folders is whose. A folder does not name its image, but CRI-O
// makes it at once, so attempts are sent one at a time and each is given the folder that follows.
// podman and CRI-O's other callers make such folders too. An attempt whose match is in doubt has
// no folder, as to judge it by another's could cost it all its bytes. This class does no I/O.
class FolderMatcher {
 public:
  // An attempt's folder is expected within this time.
  static constexpr Duration window = std::chrono::seconds{2};
  // The next attempt waits no longer for it.
  static constexpr Duration hold = std::chrono::milliseconds{500};

  // For a short name CRI-O may try several registries, each with a new folder.
  void sent(scheduler::PullId pull, Instant now, int registries = 1);
  // An earlier pulld sent it. `folder` is empty if that knew of none.
  void adopted(scheduler::PullId pull, Instant now, const std::string& folder) {
    attempts_[pull] = {.since = now - window, .folder = folder, .has_had_folder = true};
  }
  void ended(scheduler::PullId pull) { attempts_.erase(pull); }
  void appeared(const std::string& folder, Instant now);
  void vanished(const std::string& folder, Instant now);
  void lost_track();

  // Until when no further attempt should be sent; a past time if one may be.
  [[nodiscard]] Instant busy_until() const;
  [[nodiscard]] std::optional<std::string> folder_of(scheduler::PullId pull) const;
  [[nodiscard]] bool has_had_folder(scheduler::PullId pull) const;
  [[nodiscard]] bool expects_folder(scheduler::PullId pull, Instant now) const;

 private:
  struct Attempt {
    Instant since;       // It was sent, or its last folder came or went.
    std::string folder;  // Empty before it has come, and after it has gone.
    int registries_left = 0;
    bool has_had_folder = false;
    bool in_doubt = false;
    std::vector<scheduler::PullId> rivals;  // They were given a folder while this one expected one.
  };

  void doubt_recent_matches(Instant now);

  std::map<scheduler::PullId, Attempt> attempts_;
};

}  // namespace pulld::runtime
