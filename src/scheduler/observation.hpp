#pragma once

#include <vector>

#include "state.hpp"

namespace pulld::scheduler {

// Asks for the next round of looks when it is due.
void request_inspection(State& state);

// Takes in one round: bytes, rates, and who waits for whom. Decides nothing.
void absorb(State& state, const std::vector<Progress>& round);

}  // namespace pulld::scheduler
