#pragma once

#include <sys/types.h>

#include <optional>

namespace pulld::daemon {

// What systemd is doing with the unit that this process is in.
struct UnitState {
  bool restarting = false;
  bool stopped = false;  // Or being stopped, with no start to follow.
  pid_t ready_pid = 0;   // Its main process, while the unit is active.
};

// Blocks until systemd answers. Empty after a failure.
std::optional<UnitState> ask_unit_state();

}  // namespace pulld::daemon
