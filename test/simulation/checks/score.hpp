#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "simulation/model/world.hpp"

namespace pulld::simulation {

// What one seed showed. For every figure, lower is better.
struct Verdict {
  std::map<std::string, double> figures;
  std::set<std::string> broken;
  std::size_t latest_pod = 0;  // The one behind "time / allowed".
};

inline constexpr std::string_view speed_figure = "wait / best kubelet";

// A kind of random scenario, and what is asked of pulld in it.
struct Family {
  std::string_view name;
  Scenario (*make)(std::uint64_t seed);
  Verdict (*judge)(const Scenario& scenario, const Hooks& hooks);
  std::uint64_t cost = 1;  // One of its seeds takes as long as this many of the others'.

  [[nodiscard]] std::uint64_t share_of(std::uint64_t seeds) const {
    return (seeds + cost - 1) / cost;
  }
};

const std::array<Family, 9>& families();
// Throws std::invalid_argument.
const Family& family(std::string_view name);

// A promise that the referee sees broken ends that run, and is part of the verdict.
Verdict judge(const Family& family, const Scenario& scenario, const Hooks& hooks = {});

class Distribution {
 public:
  struct Sample {
    double value;
    std::uint64_t seed;
  };

  void add(double value, std::uint64_t seed);
  [[nodiscard]] const Sample& at(double quantile) const;
  [[nodiscard]] double mean() const;
  // From the lowest value to the highest.
  [[nodiscard]] const std::vector<Sample>& samples() const { return samples_; }

 private:
  std::vector<Sample> samples_;
};

struct Score {
  std::map<std::string, Distribution> figures;
  std::map<std::string, std::vector<std::uint64_t>> broken;  // The seeds, for each promise.
};

Score score(const Family& family, std::uint64_t first_seed, std::uint64_t seeds,
            const Hooks& hooks = {});

// The number of seeds on which any promise was broken.
std::size_t broken_seeds(const Score& score);

// One line for each figure and for each promise that was broken.
std::string describe(const Score& score);

}  // namespace pulld::simulation
