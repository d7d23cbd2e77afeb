#pragma once

#include <string>
#include <vector>

namespace pulld::bench {

// An empty list chooses everything.
struct Options {
  std::vector<std::string> parts;
  std::vector<std::string> workloads;
  std::vector<std::string> settings;
  int runs = 1;
  bool smoke = false;
  bool update_docs = false;
};

inline const std::vector<std::string> part_names{"overhead", "race", "pods", "tuning",
                                                 "simulation"};

// Runs the chosen parts and prints their tables. Returns whether every target was met, and throws
// if it could not measure. Call it before any thread starts.
bool run_parts(const Options& options);

}  // namespace pulld::bench
