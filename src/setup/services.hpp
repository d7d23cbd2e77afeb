#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "pulld/base/tree.hpp"
#include "pulld/setup/commands.hpp"

namespace pulld::setup {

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
  std::string invocation(const std::string& unit) const;
  bool is_active(const std::string& unit) const { return !invocation(unit).empty(); }
  // Whether it has run, has exited with 0, and is not starting again.
  bool stopped_cleanly(const std::string& unit) const;

  // A unit is outdated from a change of its files until it next starts, whoever starts it. This
  // outlives the journal: removing the package must know of a kubelet that still runs on pulld.
  void mark_outdated(const std::string& unit) const;
  void mark_current(const std::string& unit) const;
  bool is_outdated(const std::string& unit) const;

  // The last complaint in the unit's journal.
  std::string last_words(const std::string& unit) const;

 private:
  Tree node_;
  const Environment& environment_;
  bool available_;
};

}  // namespace pulld::setup
