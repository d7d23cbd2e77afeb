#pragma once

#include <string>
#include <vector>

#include "bench/race.hpp"
#include "support/files.hpp"

namespace pulld::bench {

// What a figure was measured on.
struct Platform {
  std::string containerd;  // Its version.
  std::string machine;

  // Starts a containerd to ask it. Needs test::isolate().
  static Platform detect();
  [[nodiscard]] std::string describe() const;
};

// performance.md and its charts. Figures stand between the lines "<!-- begin NAME -->" and
// "<!-- end NAME -->", and each major version of containerd has blocks and a chart of its own.
// The setters throw if their block is missing.
class Page {
 public:
  Page(test::Path folder, Platform platform);

  void set_races(const std::vector<Race>& races, const std::string& report) const;
  void set_pods(const std::string& report) const;
  void set_tuning(const std::string& report) const;
  void set_overhead(const std::string& report) const;
  void set_simulation(const std::string& report) const;

 private:
  [[nodiscard]] std::string major_version() const;
  void replace(const std::string& block, const std::string& text) const;

  test::Path folder_;
  Platform platform_;
};

}  // namespace pulld::bench
