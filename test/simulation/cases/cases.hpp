#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "simulation/cases/play.hpp"

// The named cases. The tests play them, and so does `simulate`, which can also switch rules off.
namespace pulld::simulation {

struct Case {
  std::string_view name;
  void (*body)(Play& play);
};

std::vector<Case> parity_cases();
std::vector<Case> load_cases();
std::vector<Case> order_cases();
std::vector<Case> stall_cases();
std::vector<Case> inspection_cases();
std::vector<Case> crio_cases();
std::vector<Case> disk_cases();
std::vector<Case> pod_cases();
std::vector<Case> observing_cases();
std::vector<Case> all_cases();

// Throws std::invalid_argument.
Case find_case(std::string_view name);

// A promise that the referee sees broken ends the variant, and is one of its findings.
Play play(const Case& chosen, std::size_t variant, const Hooks& hooks);

// One line for each variant that failed.
std::vector<std::string> failures(const Case& chosen, const Hooks& hooks = {});

}  // namespace pulld::simulation
