#include "simulation/model/node.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace pulld::simulation {
namespace {

using scheduler::Outcome;
using scheduler::PullId;

constexpr double step = 1 << 20;
constexpr double never = std::numeric_limits<double>::infinity();
constexpr int downloads = 3;  // For each pull on containerd 1.
constexpr double rehash_rate = 1e9;
constexpr double trickle_rate = 20e3;
constexpr double overhead = 0.015;  // containerd's own work around each request.

// Lowers the rates so that they add up to at most `total`, the highest first.
void share(std::vector<double*> rates, double total) {
  std::sort(rates.begin(), rates.end(), [](const double* a, const double* b) { return *a < *b; });
  for (std::size_t i = 0; i < rates.size(); ++i) {
    *rates[i] = std::min(*rates[i], total / static_cast<double>(rates.size() - i));
    total -= *rates[i];
  }
}

}  // namespace

void Node::start(PullId pull, const Image& image) {
  leases_[pull].image = &image;
  first_asked_.emplace(&image, now_);
  const double latency = scenario_.registries[image.registry].latency + overhead;
  attempts_[pull] = {.resolved_at = image.fault == Fault::mute ? never : now_ + latency};
}

void Node::stop(PullId pull) {
  attempts_.erase(pull);
  std::erase_if(streams_, [pull](const Stream& stream) { return stream.pull == pull; });
  for (const Blob& blob : leases_.at(pull).image->layers) {
    Stored& stored = store_[blob.digest];
    if (stored.unpacker == pull) stored.unpacker.reset();
    if (stored.fetcher != pull) continue;
    stored.fetcher.reset();
    if (scenario_.runtime == Runtime::without_progress) stored.received = 0;
    stored.written = stored.received;
  }
}

std::vector<PullId> Node::running() const {
  std::vector<PullId> pulls;
  pulls.reserve(attempts_.size());
  for (const auto& [pull, attempt] : attempts_) pulls.push_back(pull);
  return pulls;
}

bool Node::has(const Image& image) const {
  const auto top = store_.find(image.layers.back().digest);
  return top != store_.end() && top->second.unpacked;
}

int Node::streams_of(PullId pull) const {
  return static_cast<int>(std::ranges::count(streams_, pull, &Stream::pull));
}

scheduler::Progress Node::inspect(PullId pull) const {
  const Lease& lease = leases_.at(pull);
  scheduler::Progress progress{.pull = pull,
                               .sized = lease.metadata > 0,
                               .fetching_metadata = lease.metadata < 2 && streams_of(pull) > 0,
                               .committed_blobs = lease.metadata};
  if (!progress.sized) return progress;
  for (const Blob& blob : lease.image->layers) {
    const auto found = store_.find(blob.digest);
    const Stored stored = found == store_.end() ? Stored{} : found->second;
    const bool listed = found != store_.end() && lease.ingests.contains(&found->second);
    progress.layers.push_back({.digest = blob.digest,
                               .size = static_cast<Bytes>(blob.size),
                               .offset = static_cast<Bytes>(stored.written),
                               .ingesting = listed && !stored.committed,
                               .idle = from_seconds(now_ - stored.written_at)});
    progress.committed_blobs += listed && stored.committed ? 1 : 0;
    progress.unpacked_layers += stored.unpacked ? 1 : 0;
  }
  const auto attempt = attempts_.find(pull);
  if (attempt != attempts_.end()) {
    const double seconds = std::floor(attempt->second.unpacked.value_or(0) / scenario_.unpack_rate);
    progress.unpacking_bytes = static_cast<Bytes>(seconds * scenario_.unpack_rate);
  }
  return progress;
}

void Node::empty_partial_layers(const Lease& lease) {
  for (const Blob& blob : lease.image->layers) {
    Stored& stored = store_[blob.digest];
    if (lease.ingests.contains(&stored) && !stored.committed && !stored.fetcher) {
      stored.received = stored.written = 0;
    }
  }
}

bool Node::step_attempt(PullId pull, Attempt& attempt, std::vector<Ending>& endings) {
  if (now_ < attempt.resolved_at) return false;
  const Lease& lease = leases_.at(pull);
  const Image& image = *lease.image;
  std::optional<Outcome> outcome;
  if (!attempt.resolved && image.fault == Fault::missing) {
    outcome = Outcome::other_error;
  } else if (!attempt.resolved && image.fault == Fault::throttled &&
             now_ < first_asked_.at(&image) + image.delay) {
    outcome = Outcome::throttled;
  } else if (attempt.refused) {
    outcome = Outcome::bad_range;
  } else if (attempt.next_to_unpack == image.layers.size()) {
    outcome = Outcome::success;
  }
  if (outcome) {
    endings.push_back({pull, *outcome});
    stop(pull);
    if (outcome == Outcome::bad_range) empty_partial_layers(lease);
    return true;
  }
  attempt.resolved = true;
  if (lease.metadata == 2 || has(image)) return step_layers(pull, attempt);
  if (streams_of(pull) > 0) return false;
  streams_.push_back({.pull = pull, .image = &image});
  return true;
}

bool Node::step_layers(PullId pull, Attempt& attempt) {
  const Blob& blob = leases_.at(pull).image->layers[attempt.next_to_unpack];
  Stored& stored = store_[blob.digest];
  if (stored.unpacked || attempt.unpacked >= blob.size) {
    stored.unpacked = true;
    stored.unpacker.reset();
    attempt.unpacked.reset();
    ++attempt.next_to_unpack;
    return true;
  }
  // Nothing is fetched until the pull holds the lock on its lowest missing layer.
  if (!stored.unpacker) stored.unpacker = pull;
  attempt.fetching |= stored.unpacker == pull;
  if (stored.unpacker == pull && stored.committed && !attempt.unpacked) attempt.unpacked = 0;
  return attempt.fetching && open_streams(pull, attempt);
}

bool Node::open_streams(PullId pull, const Attempt& attempt) {
  Lease& lease = leases_.at(pull);
  int room = scenario_.runtime == Runtime::containerd_2 ? 1000 : downloads - streams_of(pull);
  bool opened = false;
  for (auto i = attempt.next_to_unpack; i < lease.image->layers.size() && room > 0; ++i) {
    const Blob& blob = lease.image->layers[i];
    Stored& stored = store_[blob.digest];
    if (stored.committed || stored.fetcher) continue;
    stored.fetcher = pull;
    lease.ingests.insert(&stored);
    streams_.push_back({.pull = pull, .image = lease.image, .blob = &blob, .stored = &stored});
    opened = true;
    --room;
  }
  return opened;
}

void Node::grant(Stream& stream) {
  const Image& image = *stream.image;
  const Remote& remote = scenario_.registries[image.registry];
  const bool cold = stream.blob != nullptr && image.fault == Fault::cold;
  stream.first_byte_at = now_ + remote.latency + overhead + (cold ? image.delay : 0);
  if (stream.blob == nullptr) return;
  *stream.first_byte_at += stream.stored->received / rehash_rate;
  stream.replay = remote.range == Range::ignored ? stream.stored->received : 0;
  stream.refused = remote.range == Range::refused && stream.stored->received > 0;
  const bool stalls = image.fault == Fault::stall ||
                      (image.fault == Fault::stall_once && !stream.stored->stalled_before);
  stream.stored->stalled_before = true;
  stream.ends_at_byte = stalls ? std::floor(0.3 * stream.blob->size) : stream.blob->size;
}

bool Node::step_streams() {
  int permits = scenario_.runtime == Runtime::containerd_2 ? scenario_.permits : 1'000'000;
  for (auto stream = streams_.begin(); stream != streams_.end() && permits-- > 0; ++stream) {
    if (!stream->first_byte_at) grant(*stream);
    if (now_ < stream->first_byte_at) continue;
    if (stream->blob == nullptr) {
      ++leases_.at(stream->pull).metadata;
    } else if (stream->refused) {
      attempts_.at(stream->pull).refused = true;
    } else if (stream->stored->received >= stream->blob->size) {
      stream->stored->written = stream->blob->size;
      stream->stored->committed = true;
      stream->stored->fetcher.reset();
    } else {
      continue;
    }
    streams_.erase(stream);
    return true;
  }
  return false;
}

void Node::share_link() {
  std::vector<std::vector<double*>> by_registry(scenario_.registries.size());
  std::vector<double*> all;
  for (Stream& stream : streams_) {
    stream.rate = 0;
    if (stream.blob == nullptr || now_ < stream.first_byte_at.value_or(never)) continue;
    if (stream.stored->received >= stream.ends_at_byte) continue;
    stream.rate = stream.image->fault == Fault::trickle
                      ? trickle_rate
                      : scenario_.registries[stream.image->registry].stream_rate;
    by_registry[stream.image->registry].push_back(&stream.rate);
    all.push_back(&stream.rate);
  }
  for (std::size_t i = 0; i < by_registry.size(); ++i) {
    share(by_registry[i], scenario_.registries[i].total_rate);
  }
  share(all, scenario_.link_rate);
}

double Node::unpack_rate() const {
  const auto unpacks = std::ranges::count_if(
      attempts_, [](const auto& entry) { return entry.second.unpacked.has_value(); });
  return scenario_.unpack_rate *
         std::min(1.0, scenario_.cores / (2.0 * static_cast<double>(unpacks)));
}

double Node::next_event() const {
  double next = never;
  const auto consider = [&](double at) { next = at > now_ ? std::min(next, at) : next; };
  for (const auto& [pull, attempt] : attempts_) {
    consider(attempt.resolved_at);
    if (!attempt.unpacked) continue;
    const Blob& blob = leases_.at(pull).image->layers[attempt.next_to_unpack];
    consider(now_ + (blob.size - *attempt.unpacked) / unpack_rate() + 1e-6);
  }
  for (const Stream& stream : streams_) {
    consider(stream.first_byte_at.value_or(never));
    if (stream.rate == 0) continue;
    const double left = stream.replay + stream.ends_at_byte - stream.stored->received;
    consider(now_ + left / stream.rate + 1e-6);
  }
  return next;
}

double Node::settle(std::vector<Ending>& endings) {
  for (bool changed = true; changed;) {
    changed = step_streams();
    for (auto attempt = attempts_.begin(); attempt != attempts_.end();) {
      auto& [pull, state] = *attempt++;
      changed |= step_attempt(pull, state, endings);
    }
  }
  share_link();
  return next_event();
}

void Node::advance_to(double time) {
  for (auto& [pull, attempt] : attempts_) {
    if (attempt.unpacked) *attempt.unpacked += unpack_rate() * (time - now_);
  }
  for (Stream& stream : streams_) {
    if (stream.rate == 0) continue;
    Stored& stored = *stream.stored;
    const double carried = stream.rate * (time - now_);
    const double replayed = std::min(carried, stream.replay);
    const double offered = stored.received + carried - replayed;
    stream.replay -= replayed;
    bytes_sent_ += replayed + std::min(offered, stream.ends_at_byte) - stored.received;
    stored.received = std::min(offered, stream.ends_at_byte);
    const double steps = std::floor((stored.received - stored.written) / step);
    if (steps < 1) continue;
    stored.written += steps * step;
    stored.written_at = time - (offered - stored.written) / stream.rate;
  }
  now_ = time;
}

}  // namespace pulld::simulation
