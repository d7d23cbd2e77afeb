#include "simulation/model/result.hpp"

#include <algorithm>

namespace pulld::simulation {

double Result::mean_wait() const {
  double sum = 0;
  for (const auto& wait : waits) sum += wait.value_or(0);
  const auto served =
      std::ranges::count_if(waits, [](const auto& wait) { return wait.has_value(); });
  return sum / static_cast<double>(served);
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
