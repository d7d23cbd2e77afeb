#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "simulation/model/words.hpp"
#include "simulation/model/world.hpp"

namespace pulld::simulation {

// One expectation of a case, and whether it was met.
struct Finding {
  bool met = false;
  std::string text;
};

// One variant of a named case: it picks the case's values, runs its scenarios and keeps the
// findings.
class Play {
 public:
  Play(std::string_view name, std::size_t variant, const Hooks& hooks)
      : name_{name}, variant_{variant}, hooks_{hooks} {}

  // The case has a variant for every combination of such values. It has to ask for all of them,
  // whatever it got so far, before its first run.
  template <class Value>
  Value each(std::string_view what, std::initializer_list<Value> values) {
    const Value value = values.begin()[variant_ / variants_ % values.size()];
    variants_ *= values.size();
    if (!choices_.empty()) choices_ += ", ";
    if constexpr (std::is_enum_v<Value>) {
      choices_ += fmt::format("{}: {}", what, word(value));
    } else {
      choices_ += fmt::format("{}: {}", what, value);
    }
    return value;
  }
  Runtime each_containerd();
  // A mode is "auto", "unlimited" or a number of slots.
  scheduler::Policy each_mode(std::initializer_list<std::string_view> modes);
  // The fixed scenario of that name, or of the case's own, on each containerd.
  Scenario scenario(std::string_view name = {});

  // Through pulld. Throws BrokenPromise.
  [[nodiscard]] Result run(const Scenario& scenario) const;

  void expect(std::string_view what, bool met);
  void at_most(std::string_view what, double value, double bound);
  void at_least(std::string_view what, double value, double bound);
  void close_to(std::string_view what, double value, double target, double margin);

  [[nodiscard]] std::size_t variant() const { return variant_; }
  [[nodiscard]] std::size_t variants() const { return variants_; }
  [[nodiscard]] const std::string& choices() const { return choices_; }
  [[nodiscard]] const std::vector<Finding>& findings() const { return findings_; }
  [[nodiscard]] bool passed() const;

 private:
  std::string_view name_;
  std::size_t variant_;
  const Hooks& hooks_;
  std::size_t variants_ = 1;
  std::string choices_;
  std::vector<Finding> findings_;
};

}  // namespace pulld::simulation
