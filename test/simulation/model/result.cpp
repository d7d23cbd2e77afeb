#include "simulation/model/result.hpp"

#include <algorithm>

#include "simulation/model/scenario.hpp"

namespace pulld::simulation {

double Result::wait(std::size_t pod) const {
  return waits.at(pod).value_or(never);
}

const scheduler::event::Finished& Result::last_finished() const {
  return std::get<scheduler::event::Finished>(events.back().event.what);
}

double Result::mean_wait() const {
  double sum = 0;
  for (const auto& wait : waits) sum += wait.value_or(0);
  const auto served =
      std::ranges::count_if(waits, [](const auto& wait) { return wait.has_value(); });
  return served == 0 ? never : sum / static_cast<double>(served);
}

double Result::bytes_sent() const {
  double sum = 0;
  for (const Traffic& image : traffic) sum += image.bytes;
  return sum;
}

double Result::requests() const {
  double sum = 0;
  for (const Traffic& image : traffic) sum += image.requests;
  return sum;
}

}  // namespace pulld::simulation
