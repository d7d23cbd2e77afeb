#pragma once

#include <vector>

#include "estimates.hpp"
#include "flows.hpp"
#include "pull.hpp"

// The order of one tenant's pulls.
namespace pulld::scheduler {

struct Ranked {
  Pull* pull = nullptr;
  const Flow* flow = nullptr;
  double work = 0;   // In bytes of link time. It is assumed if the size is not known.
  Duration needs{};  // To fetch its missing bytes, if nothing else ran.
  // How much longer it can be held back, before it would end too long after the runtime alone.
  Duration spare = Duration::max();

  [[nodiscard]] bool overdue() const { return spare <= Duration{}; }
};

[[nodiscard]] bool needs_no_bytes(const Pull& pull);

// The least work for each waiting pod goes first, unless that would make another pull miss its
// deadline. Stuck pulls go last. A pull of unknown size is taken to lack `unsized` bytes.
[[nodiscard]] std::vector<Ranked> order_within(const Estimates& estimates, const Flow& flow,
                                               std::vector<Pull*> pulls, double unsized);

}  // namespace pulld::scheduler
