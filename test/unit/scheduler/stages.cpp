#include "stages.hpp"

#include <utility>

namespace pulld::scheduler {

using namespace std::chrono_literals;

LayerProgress fetching(const std::string& digest, Bytes size, Bytes offset) {
  return {.digest = digest, .size = size, .offset = offset, .ingesting = offset < size};
}

Stages::Stages(Policy policy)
    : context{.now = Instant{} + 1h,
              .policy = std::move(policy),
              .runtime = {.reachable = true,
                          .traits = {.shows_progress = true, .can_resume = true}}},
      node{.cores = 2,
           .unpacked_bytes = tuning.assumed_unpack_rate,
           .unpack_seconds = 1,
           .typical_size = tuning.assumed_size} {}

Pull& Stages::submit(const std::string& image, Request request) {
  request.merge_key = request.image = image;
  calls.submit(CallerId{++last_caller}, request);
  return *table.find(image);
}

Pull& Stages::start(const std::string& image, const Request& request) {
  Pull& pull = submit(image, request);
  table.apply(Start{&pull, Place::slot});
  return pull;
}

Pull& Stages::downloading(const std::string& image, Bytes size, const Request& request) {
  Pull& pull = start(image, request);
  show(pull, {}, {fetching(image, size)});
  show(pull, step_time, {fetching(image, size, step_bytes)});
  pull.verdict.phase = Phase::downloading;
  return pull;
}

Observation Stages::show(Pull& pull, Duration after, const Layers& layers) {
  context.now += after;
  const Progress progress{.sized = !layers.empty(), .layers = layers};
  Download::Claims claims;
  Observation seen{
      .pull = &pull,
      .news = pull.measured.download.update({context.now, context.now}, progress, claims)};
  table.record(seen);
  return seen;
}

void Stages::measure_link(double rate) {
  const auto feed = [&](Capacity& capacity) {
    for (const double streams : {6, 6, 1, 1}) {
      capacity.add(tuning, {.rate = rate, .streams = streams, .length = 1s, .pulls = streams});
    }
  };
  feed(node.link);
  for (auto& [id, pull] : table.pulls()) feed(pull.registry->path.capacity);
}

std::vector<Ranked> Stages::order() {
  std::vector<Pull*> all;
  for (auto& [id, pull] : table.pulls()) all.push_back(&pull);
  return table.queue().rank(all);
}

}  // namespace pulld::scheduler
