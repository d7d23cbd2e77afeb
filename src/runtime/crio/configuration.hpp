#pragma once

#include <functional>
#include <optional>
#include <string>

#include "pulld/runtime/runtime.hpp"

namespace pulld::runtime {

struct CrioSettings {
  Crio crio;
  std::optional<Obstacle> no_progress;
  bool answered = false;  // Otherwise it is worth asking again.
};

// Asks the CRI-O at this socket for its configuration, and calls back once within a few seconds.
void ask_crio_settings(boost::asio::io_context& io, const std::string& socket, std::string version,
                       std::function<void(CrioSettings)> done);

}  // namespace pulld::runtime
