#include "estimates.hpp"

#include <algorithm>
#include <vector>

namespace pulld::scheduler {
namespace {

// Each stream takes the next layer when it is done with the last.
Bytes longest_stream(const Pull& pull, int streams) {
  std::vector<Bytes> carried(streams);
  for (const Layer& layer : pull.download().layers())
    *std::ranges::min_element(carried) += layer.remaining();
  return std::ranges::max(carried);
}

}  // namespace

double Estimates::link_rate() const {
  return node_.link.known() ? node_.link.rate() : tuning().assumed_link_rate;
}

double Estimates::path_rate(const Pull& pull) const {
  const Capacity& capacity = pull.registry->path.capacity;
  return capacity.known() ? std::min(capacity.rate(), link_rate()) : link_rate();
}

double Estimates::usual_link_rate() const {
  return node_.link.known() ? node_.link.usual_rate() : tuning().assumed_link_rate;
}

double Estimates::proven_path_rate(const Pull& pull) const {
  const Path& path = pull.registry->path;
  return path.limits_itself && path.capacity.saturated()
             ? std::min(path.capacity.usual_rate(), usual_link_rate())
             : usual_link_rate();
}

double Estimates::proven_stream_rate(const Pull& pull) const {
  const Path& path = pull.registry->path;
  const double rate = proven_path_rate(pull);
  // Under shared permits there are always as many streams, so a cap never shows.
  const bool cannot_tell =
      node_.permits.count() && path.capacity.known() && !path.capacity.saturated();
  return path.capacity.capped() || path.limits_itself || cannot_tell
             ? std::min(path.capacity.stream_rate(), rate)
             : rate;
}

double Estimates::fair_stream_rate(const Pull& pull) const {
  const Path& path = pull.registry->path;
  if (!path.capacity.known()) return 0;
  const int streams = std::max(1, path.streams);
  const double rate = path.capacity.expected(streams) / streams;
  return node_.link.known() ? std::min(rate, node_.link.rate() / std::max(1, node_.streams)) : rate;
}

double Estimates::fair_bytes(const Pull& pull, const Step& step) const {
  return std::min(pull.registry->path.capacity.stream_rate() * to_seconds(step.took),
                  path_rate(pull) * to_seconds(step.share));
}

Duration Estimates::longest_fair_step() const {
  return scaled(time_for(std::max(1, node_.moving_streams) * step_bytes, link_rate()),
                tuning().lag_factor);
}

bool Estimates::crawls(const Capacity& capacity) const {
  return capacity.known() && capacity.stream_rate() < tuning().crawl_rate;
}

Duration Estimates::setup(const Pull& pull) const {
  return std::max(pull.measured.setup.value_or(Duration{}),
                  pull.registry->path.setup_time(tuning()));
}

Duration Estimates::download_time(const Pull& pull) const {
  return time_for(pull.download().remaining(), path_rate(pull));
}

Duration Estimates::shortest_time(const Pull& pull) const {
  return std::max(
      time_for(pull.download().remaining(), proven_path_rate(pull)),
      time_for(longest_stream(pull, tuning().streams_per_pull), proven_stream_rate(pull)));
}

Duration Estimates::time_by_streams(const Pull& pull) const {
  const Capacity& capacity = pull.registry->path.capacity;
  return capacity.known()
             ? time_for(longest_stream(pull, tuning().streams_per_pull), capacity.stream_rate())
             : Duration{};
}

double Estimates::unpack_rate() const {
  return node_.unpacked_bytes / node_.unpack_seconds;
}

int Estimates::unpacks_at_once() const {
  return std::max(1, node_.cores / 2);
}

// It runs down with the clock, so an unpack that hangs holds nobody back for long.
Duration Estimates::unpack_time(const Pull& pull) const {
  const Download& download = pull.download();
  return time_for(download.left_to_unpack(), unpack_rate()) - download.unpacking_for();
}

Duration Estimates::refetch_time(const Pull& pull) const {
  return time_for(pull.download().partial_bytes(), path_rate(pull));
}

Duration Estimates::resume_time(const Pull& pull) const {
  const Download& download = pull.download();
  if (download.attempt_stepped() || !download.resumes()) return {};
  const Path& path = pull.registry->path;
  const double sharing =
      static_cast<double>(std::max(1, path.streams)) / std::max(1, download.streams());
  const Duration replay = path.resuming == Resuming::works ? Duration{} : refetch_time(pull);
  const Duration rehash = time_for(download.partial_bytes(), tuning().rehash_rate);
  return setup(pull) + 2 * pull.measured.first_byte + scaled(rehash, tuning().lag_factor) +
         scaled(replay, tuning().replay_margin * sharing);
}

Duration Estimates::first_byte_wait(const Pull& pull) const {
  const Download& download = pull.download();
  if (!download.ever_opened_layer()) return download.requesting_for();
  Duration longest = pull.awaits_first_byte() ? download.silence() : Duration{};
  for (const Layer& layer : download.layers()) {
    if (!layer.streams() || layer.resumed_from > 0 || layer.steps > 1) continue;
    const Step step = layer.steps == 1 ? layer.last_step
                                       : Step{context_.now - layer.since, layer.share, step_bytes};
    const double fair = fair_bytes(pull, step);
    const double explained = fair > 0 ? 2 * static_cast<double>(step.bytes) / fair : 0;
    longest = std::max(longest, scaled(step.took, 1 - explained) - download.vagueness());
  }
  return longest;
}

Duration Estimates::restart_time(const Pull& pull) const {
  const Download& download = pull.download();
  return setup(pull) + tuning().cancel_time +
         std::max(pull.measured.first_byte, first_byte_wait(pull)) + download.unpacking_for() +
         time_for(download.partial_bytes(), tuning().rehash_rate) +
         time_for(download.buffered_bytes(), path_rate(pull));
}

}  // namespace pulld::scheduler
