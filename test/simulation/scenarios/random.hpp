#pragma once

#include <cstdint>

#include "simulation/model/scenario.hpp"

// The families of scenarios. A seed picks all of one.
namespace pulld::simulation {

// Healthy images over a random link, for comparing policies.
Scenario random_workload(std::uint64_t seed);

// Random limits, runtimes, namespaces and priorities, with stuck images, outages and reloads.
Scenario random_limits(std::uint64_t seed);

// The same, and on most seeds also unruly registries, poor inspections and a runtime that hangs.
Scenario random_trouble(std::uint64_t seed);

// The same scenario on CRI-O.
Scenario random_trouble_on_crio(std::uint64_t seed);

// The same on any runtime, with pods of several images, which are fetched ahead.
Scenario random_trouble_with_prefetches(std::uint64_t seed);

// The faults of random_trouble on any runtime, under a pulld that only observes.
Scenario random_observing(std::uint64_t seed);

// random_trouble_with_prefetches, with a reload that begins or ends observe-only mode.
Scenario random_switching(std::uint64_t seed);

// Unruly registries, for the comparison with the runtime alone.
Scenario random_unruly(std::uint64_t seed);

// Other namespaces, or another priority, flood the node until Scenario::ends_with_pod has its
// image.
Scenario random_flood(std::uint64_t seed);

}  // namespace pulld::simulation
