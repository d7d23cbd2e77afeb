#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "daemon.hpp"

namespace pulld::simulation {

struct PrivacyRun {
  std::set<std::string> broken;  // The promises.
  int hidden = 0;                // How often a reply had an image taken out.
  int published = 0;
};

// Prefetches, the kubelet's pulls and removals, cancels, moving tags and kills of pulld, at random.
// All the while a pod without a login asks for the list of images.
PrivacyRun play_privacy(std::uint64_t seed, Daemon::Faults faults = {});

}  // namespace pulld::simulation
