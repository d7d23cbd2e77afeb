#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/config/rules.hpp"
#include "pulld/engine/engine.hpp"
#include "pulld/scheduler/inputs.hpp"

namespace pulld::engine {

// What the settings make of one caller, before it is merged with any other.
struct Admission {
  scheduler::Request request;
  std::string name;    // The image's normalised name; empty if it has none.
  int registries = 1;  // That the runtime may try for it.
  std::optional<config::Violation> violation;
  // Its registry, if the image on the node may answer the caller while that is down.
  std::optional<std::string> outage_of;
};

// What admission has to know of the runtime.
struct Naming {
  bool on_containerd = false;
  // See runtime::Runtime::meanings_of.
  std::function<std::vector<image::Reference>(std::string_view name)> meanings_of;
};

Admission admit(scheduler::CallerId caller, const Submission& submission,
                const config::Settings& settings, const Naming& naming);

}  // namespace pulld::engine
