#pragma once

#include <chrono>
#include <csignal>

#include "pulld/base/units.hpp"

namespace pulld::daemon {

// From SIGTERM to the end of the process.
inline constexpr Duration stop_deadline = std::chrono::seconds{5};

// Those that pulld acts on. They are blocked until it can.
inline sigset_t handled_signals() {
  sigset_t signals{};
  ::sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGUSR2, SIGCHLD})
    ::sigaddset(&signals, number);
  return signals;
}

}  // namespace pulld::daemon
