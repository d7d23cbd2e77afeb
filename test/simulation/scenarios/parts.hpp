#pragma once

#include "simulation/model/dice.hpp"
#include "simulation/model/scenario.hpp"

// What the families of random scenarios are made of.
namespace pulld::simulation {

// The runtime's own costs, and the lags of an inspection that goes well. They come from a stream of
// draws of their own.
void roll_machine(std::uint64_t seed, Scenario& scenario);
void roll_network(Dice& dice, Scenario& scenario);
// Sizes follow the link, so that a run takes about `seconds` on any but the slowest.
void roll_pods(Dice& dice, Scenario& scenario, int count, double seconds);

// Inspections that come late or fail, and a runtime that hangs.
void roll_poor_sight(Dice& dice, Scenario& scenario);
// One way to misbehave, for a whole registry or for one image.
void roll_unruly_registry(Dice& dice, Remote& remote);
void roll_unruly_image(Dice& dice, Image& image);

}  // namespace pulld::simulation
