#include "estimates.hpp"

#include <algorithm>

namespace pulld::scheduler {

double Estimates::link_rate() const {
  return node_.link.known() ? node_.link.rate() : tuning().assumed_link_rate;
}

double Estimates::path_rate(const Pull& pull) const {
  const Capacity& capacity = pull.registry->path.capacity;
  return capacity.known() ? std::min(capacity.rate(), link_rate()) : link_rate();
}

double Estimates::fair_stream_rate(const Pull& pull) const {
  const Path& path = pull.registry->path;
  if (!path.capacity.known()) return 0;
  const int streams = std::max(1, path.streams);
  const double rate = path.capacity.expected(streams) / streams;
  return node_.link.known() ? std::min(rate, node_.link.rate() / std::max(1, node_.streams)) : rate;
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

// It runs down with the clock, so an unpack that hangs holds nobody back for long.
Duration Estimates::unpack_time(const Pull& pull) const {
  const Download& download = pull.download();
  return time_for(download.left_to_unpack(), node_.unpacked_bytes / node_.unpack_seconds) -
         download.unpacking_for();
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

Duration Estimates::restart_time(const Pull& pull) const {
  const Download& download = pull.download();
  // The time that it has waited for a manifest or a first byte, it would have to wait again.
  const double fair = fair_stream_rate(pull);
  const Duration step = fair > 0 ? time_for(step_bytes, fair) : Duration{};
  const Duration waited = download.first_step_time() - scaled(step, tuning().replay_margin);
  return setup(pull) + tuning().cancel_time + std::max(pull.measured.first_byte, waited) +
         download.unpacking_for() + time_for(download.partial_bytes(), tuning().rehash_rate);
}

}  // namespace pulld::scheduler
