#pragma once

#include <string>
#include <vector>

#include "editor.hpp"

namespace pulld::setup {

// Notes how the kubelet and the runtime run before a change, so that it can return to that.
class Rollback {
 public:
  Rollback(Editor& editor, bool may_restart, const Environment& environment, SetupReport& report);

  // Whether the unit ran before the change, and has stopped or restarted since.
  bool has_restarted(const std::string& unit) const;

  // Restores the files, and restarts what has run on the new ones. Then it throws
  // std::runtime_error with the cause, and with the state in which it leaves the node.
  [[noreturn]] void run(const std::string& cause);

 private:
  struct Unit {
    std::string name;
    std::string invocation;
    bool outdated = false;
  };

  void restore_files();
  // Returns whether it had to restart the unit.
  bool restore(const Unit& unit);
  // Returns what still does not work, or "".
  std::string restore_units();

  Editor& editor_;
  bool may_restart_;
  const Environment& environment_;
  SetupReport& report_;
  std::vector<Unit> units_;  // Those that ran, the runtime first.
};

}  // namespace pulld::setup
