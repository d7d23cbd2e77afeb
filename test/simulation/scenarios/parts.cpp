#include "simulation/scenarios/parts.hpp"

#include <algorithm>
#include <cmath>

namespace pulld::simulation {
namespace {

constexpr std::uint64_t machine_stream = 1;

// An outage is under way when the pods arrive. One that began later would punish every order but
// "all at once" by luck alone.
Rejection roll_outage(Dice& dice) {
  Rejection rejection{
      .stage = dice.one_of({Stage::manifest, Stage::manifest, Stage::token, Stage::layer}),
      .status = dice.one_of({429, 429, 500, 502, 503, 503})};
  if (dice.chance(0.75)) rejection.period.to = dice.log_uniform(0.5, 60);
  return rejection;
}

double largest_layer(const Image& image) {
  return std::ranges::max(image.layers, {}, &Blob::size).size;
}

}  // namespace

void roll_machine(std::uint64_t seed, Scenario& scenario) {
  Dice dice{seed, machine_stream};
  scenario.seed = seed;
  scenario.costs = {.rehash_rate = dice.log_uniform(400e6, 2e9),
                    .overhead = dice.log_uniform(0.005, 0.04),
                    .cancel_time = dice.log_uniform(0.003, 0.1),
                    .in_flight = dice.log_uniform(0.002, 0.04)};
  scenario.inspections.delay = dice.log_uniform(0.001, 0.02);
  scenario.inspections.looks_to_size = dice.chance(0.3) ? dice.between(1, 2) : 0;
}

void roll_network(Dice& dice, Scenario& scenario) {
  scenario.link_rate = dice.log_uniform(200e3, 500e6);
  scenario.unpack_rate = dice.log_uniform(100e6, 600e6);
  scenario.registries.resize(dice.chance(0.6) ? 1 : dice.between(2, 3));
  for (auto& remote : scenario.registries) {
    remote.latency = dice.log_uniform(0.005, 0.25);
    const auto fraction = [&](double lowest) {
      return std::max(200e3, scenario.link_rate * dice.log_uniform(lowest, 0.5));
    };
    if (dice.chance(0.35)) remote.stream_rate = fraction(0.04);
    if (dice.chance(0.2)) remote.total_rate = fraction(0.1);
  }
}

void roll_pods(Dice& dice, Scenario& scenario, int count, double seconds) {
  const double mean = std::max(8e6, scenario.link_rate * seconds / count);
  const double spread = dice.log_uniform(1.5, 12);
  const double gap = dice.log_uniform(0.02, seconds / count);
  const Blob base{"base", mean / 3};
  const bool share_base = dice.chance(0.3);
  double at = 0;
  for (int i = 0; i < count; ++i, at += dice.uniform(0, 2 * gap)) {
    if (i > 0 && dice.chance(0.15)) {
      scenario.pods.push_back({.at = at, .images = {dice.index(scenario.images.size())}});
      continue;
    }
    const double size = mean * dice.log_uniform(1 / spread, spread) / std::sqrt(spread);
    scenario.add(at, size / 1e6, Fault::none, dice.between(1, 5));
    Image& image = scenario.images.back();
    image.registry = dice.index(scenario.registries.size());
    for (auto& layer : image.layers) layer.size = std::ceil(layer.size * dice.uniform(0.2, 1.8));
    if (share_base && dice.chance(0.6)) {
      image.layers.insert(image.layers.begin(), {base.digest, std::ceil(base.size)});
    }
  }
}

void roll_poor_sight(Dice& dice, Scenario& scenario) {
  const auto period = [&dice] {
    const double from = dice.uniform(0, 20);
    return Period{from, from + dice.log_uniform(0.5, 30)};
  };
  Inspections& inspections = scenario.inspections;
  if (dice.chance(0.25)) {
    inspections.late_chance = dice.log_uniform(0.02, 1);
    inspections.late_delay = dice.log_uniform(0.1, 4);
  }
  if (dice.chance(0.15)) inspections.failure_chance = dice.log_uniform(0.02, 0.6);
  if (dice.chance(0.1)) inspections.blind.push_back(period());
  if (dice.chance(0.1)) inspections.usage_period = dice.log_uniform(2, 60);
  if (dice.chance(0.1)) scenario.hangs.push_back(period());
}

void roll_unruly_registry(Dice& dice, Remote& remote) {
  switch (dice.between(0, 6)) {
    case 0:
      remote.range = Range::ignored;
      break;
    case 1:
      remote.range = Range::refused;
      remote.range_status = dice.one_of({416, 416, 400, 403, 404, 500, 501});
      break;
    case 2:
      remote.manifest_delay = dice.log_uniform(1, 28);
      break;
    case 3:
      remote.dead_mirror = dice.one_of({3.0, 10.0, 30.0});
      break;
    case 4:
      remote.empty_mirror = true;
      break;
    case 5:
      remote.wants_token = true;
      remote.credentials_expire_at = dice.log_uniform(0.5, 30);
      break;
    default:
      remote.rejection = roll_outage(dice);
      remote.wants_token |= remote.rejection->stage == Stage::token;
  }
}

void roll_unruly_image(Dice& dice, Image& image) {
  if (dice.chance(0.3)) {
    const Rejection expired_redirect{.stage = Stage::layer, .status = 403, .times = 1};
    const Rejection late_layer{
        .stage = Stage::layer, .status = 404, .period = {0, dice.log_uniform(0.5, 30)}};
    const Rejection refusal{.stage = Stage::manifest, .status = dice.one_of({401, 403})};
    const Rejection outage = roll_outage(dice);
    image.rejection = dice.one_of({expired_redirect, late_layer, refusal, outage, outage});
    return;
  }
  image.fault = dice.one_of({Fault::stall, Fault::stall_once, Fault::trickle, Fault::mute,
                             Fault::cold, Fault::cold, Fault::missing, Fault::fills, Fault::fills,
                             Fault::hiccup, Fault::hiccup, Fault::hiccup, Fault::cuts,
                             Fault::resets, Fault::corrupt_once, Fault::corrupt});
  if (image.fault == Fault::cold) image.delay = dice.log_uniform(1, 60);
  if (image.fault == Fault::fills) image.delay = dice.log_uniform(3, 240);
  if (image.fault == Fault::hiccup) image.delay = dice.log_uniform(1, 30);
  if (image.fault == Fault::hiccup || image.fault == Fault::cuts) {
    image.after = std::ceil(dice.uniform(0.05, 0.95) * image.layers.front().size);
  }
  if (image.fault == Fault::resets) {
    image.after = std::ceil(std::max(2e6, largest_layer(image) / dice.log_uniform(1.2, 10)));
  }
}

}  // namespace pulld::simulation
