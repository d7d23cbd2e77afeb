#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "pulld/base/tree.hpp"
#include "pulld/setup/commands.hpp"

namespace pulld::setup {

// A kubelet can still exit after its first image call, as when its cgroups are wrong.
inline constexpr std::chrono::seconds time_to_settle{5};

// Asks until the answer is yes, or the time is up.
bool await(const Environment& environment, std::chrono::seconds limit,
           const std::function<bool()>& question);

// Gives pulld a few seconds to connect, as it or the runtime may have just started.
DaemonReport ask_pulld(const Environment& environment, const std::string& socket);

// The error with which a program's log ends.
std::string last_complaint(const std::string& log);

// The node's systemd. Where none runs, as in an image being built, nothing is active and commands
// do nothing.
class Services {
 public:
  Services(Tree node, const Environment& environment);

  bool available() const { return available_; }

  // Throws std::runtime_error with systemctl's own words.
  void systemctl(std::vector<std::string> arguments) const;
  // systemd's id for the unit's present run, or "" if it does not run.
  std::string invocation(const std::string& unit) const { return state_of(unit).invocation; }
  // The same, but a run does not count if it is only the next in a row of failures.
  std::string steady_invocation(const std::string& unit) const {
    return steady_state_of(unit).invocation;
  }
  bool is_active(const std::string& unit) const { return !steady_invocation(unit).empty(); }
  bool is_failing(const std::string& unit) const { return steady_state_of(unit).failing; }
  // When it started, or when setup has last changed its files since. Unset if it does not run.
  std::optional<std::filesystem::file_time_type> known_since(const std::string& unit) const;
  // Whether it has run, has exited with 0, and is not starting again.
  bool stopped_cleanly(const std::string& unit) const;

  // A unit is outdated from a change of its files until it next starts, whoever starts it. This
  // outlives the journal: removing the package must know of a kubelet that still runs on pulld.
  void mark_outdated(const std::string& unit) const;
  void mark_current(const std::string& unit) const;
  bool is_outdated(const std::string& unit) const;
  // Whether it ran before setup changed its files, and setup has not seen it work on the new ones.
  bool is_unproven(const std::string& unit) const;

  // The last complaint in the unit's journal.
  std::string last_words(const std::string& unit) const;

 private:
  struct State {
    std::string invocation;
    bool failing = false;
    bool on_trial = false;  // systemd has only just restarted it after a failure.
    std::optional<std::chrono::nanoseconds> age;
  };
  State state_of(const std::string& unit) const;
  State steady_state_of(const std::string& unit) const;

  Tree node_;
  const Environment& environment_;
  bool available_;
};

}  // namespace pulld::setup
