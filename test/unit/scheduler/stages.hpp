#pragma once

#include <string>
#include <variant>
#include <vector>

#include "scheduler/calls.hpp"
#include "scheduler/table.hpp"

namespace pulld::scheduler {

using Names = std::vector<std::string>;
using Layers = std::vector<LayerProgress>;

inline constexpr double link_rate = 10 * mebibyte;
inline constexpr Duration step_time = std::chrono::milliseconds{100};  // At that rate.

// A layer that the pull has asked for.
LayerProgress fetching(const std::string& digest, Bytes size, Bytes offset = 0);

// What the stages share, with nothing to drive them. A pull is named by its image.
struct Stages {
  explicit Stages(Policy policy = {.max_parallel = std::nullopt, .rate = {}});

  // Callers' ids count up from 1.
  Pull& submit(const std::string& image, Request request = {});
  Pull& start(const std::string& image, const Request& request = {});
  // Its one layer, named after the image, has taken its first step.
  Pull& downloading(const std::string& image, Bytes size, const Request& request = {});

  // Lets time pass, and then shows the pull these layers. It passes no verdict.
  Observation show(Pull& pull, Duration after, const Layers& layers);
  // One stream fills the link, from any registry that has a pull by now.
  void measure_link(double rate = link_rate);
  [[nodiscard]] std::vector<Ranked> order();

  Context context;
  const Tuning& tuning = context.tuning;
  NodeModel node;
  Estimates estimates{context, node};
  Table table{estimates};
  Calls calls{estimates, table, 1};
  std::uint64_t last_caller = 0;
};

template <class Wanted>
std::vector<Wanted> all_of_type(const Effects& effects) {
  std::vector<Wanted> found;
  for (const Effect& effect : effects) {
    if (const auto* one = std::get_if<Wanted>(&effect)) found.push_back(*one);
  }
  return found;
}

}  // namespace pulld::scheduler
