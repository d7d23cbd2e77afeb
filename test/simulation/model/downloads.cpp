#include "simulation/model/downloads.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace pulld::simulation {
namespace {

using scheduler::Outcome;

constexpr double write_step = 1 << 20;
constexpr int reopens = 3;  // How often containerd reopens a body that gives no new byte.

// Lowers the rates so that they add up to at most `total`, the highest first.
void share(std::vector<double*>& rates, double total) {
  std::stable_sort(rates.begin(), rates.end(),
                   [](const double* one, const double* other) { return *one < *other; });
  for (std::size_t i = 0; i < rates.size(); ++i) {
    *rates[i] = std::min(*rates[i], total / static_cast<double>(rates.size() - i));
    total -= *rates[i];
  }
}

}  // namespace

double Downloads::limit(const Stream& stream) {
  return std::min(stream.response->breaks_at, stream.stored->blob.size);
}

void Downloads::open(Fetcher& fetcher, Stored& stored, Content content) {
  if (!stored.partial) stored.written_at = now_;
  stored.fetch_locked = stored.partial = true;
  stored.hold();
  ++fetcher.streams;
  streams_.push_back(
      {.fetcher = &fetcher, .image = fetcher.image, .stored = &stored, .content = content});
}

void Downloads::close(const Fetcher& fetcher, double delay) {
  for (auto next = streams_.begin(); next != streams_.end();) {
    const auto stream = next++;
    if (stream->fetcher != &fetcher) continue;
    if (stream->rate > 0) {
      const double left = std::max(0.0, limit(*stream) - stream->position);
      registries_.count_bytes(stream->image,
                              std::min(left, stream->rate * scenario_.costs.in_flight));
    }
    stream->fetcher = nullptr;
    stream->quiet_until = now_ + delay;
    if (delay == 0) remove(stream);
  }
}

void Downloads::finish_closing(const Stored& stored) {
  const auto stream = std::ranges::find(streams_, &stored, &Stream::stored);
  if (stream != streams_.end() && stream->fetcher == nullptr) remove(stream);
}

void Downloads::remove(Streams::iterator stream) {
  Stored& stored = *stream->stored;
  if (stored.written < stored.received) stored.written_at = now_;
  stored.written = stored.received;
  stored.fetch_locked = false;
  stored.let_go();
  if (stream->fetcher != nullptr) --stream->fetcher->streams;
  streams_.erase(stream);
}

void Downloads::request(Stream& stream, double wall) {
  const Stored& stored = *stream.stored;
  if (stream.content == Content::manifest) {
    stream.response = registries_.get_manifest(stream.image, wall);
  } else if (stream.content == Content::config) {
    stream.response = registries_.get_config(stream.image);
  } else if (stored.received >= stored.blob.size) {
    stream.response = {.starts_at = stored.blob.size};
  } else {
    stream.response = registries_.get_layer(stream.image, stored.blob, stored.received, wall);
  }
  const double rehash = stream.hang_ups > 0 ? 0 : stored.received / scenario_.costs.rehash_rate;
  stream.quiet_until = now_ + rehash + stream.response->delay;
  stream.position = stream.response->starts_at;
  stream.opened_at_byte = stored.received;
}

// An ingest whose digest is wrong stays in the store, and fails every later commit.
void Downloads::commit(Stream& stream, double wall) {
  Stored& stored = *stream.stored;
  if (stream.content == Content::top_layer && stream.opened_at_byte < stored.blob.size) {
    stored.corrupt = registries_.corrupts(stream.image);
  }
  if (stored.corrupt) {
    stream.fetcher->error = Outcome::corrupt;
  } else if (stored.blob.size > 0 && any_covers(scenario_.disk_full, wall)) {
    stream.fetcher->error = Outcome::disk_full;
  } else {
    stored.committed = true;
    stored.partial = false;
  }
}

void Downloads::reopen(Streams::iterator stream) {
  if (stream->stored->received > stream->opened_at_byte) stream->hang_ups = 0;
  // A body that ends while containerd skips to its offset counts as a failure to reopen.
  if (++stream->hang_ups > reopens || stream->position < stream->opened_at_byte) {
    stream->fetcher->error = Outcome::transient;
    remove(stream);
    return;
  }
  stream->response.reset();
  stream->quiet_until = stream->rate = 0;
  streams_.splice(streams_.end(), streams_, stream);
}

bool Downloads::step(Streams::iterator stream, double wall) {
  if (!stream->response) request(*stream, wall);
  if (now_ < stream->quiet_until) return false;
  Response& response = *stream->response;
  if (response.error) {
    // When a reopen fails, containerd reports the unexpected end of the earlier body.
    stream->fetcher->error = stream->hang_ups > 0 ? Outcome::transient : response.error;
  } else if (stream->position >= stream->stored->blob.size) {
    commit(*stream, wall);
  } else if (stream->position < response.breaks_at) {
    return false;
  } else if (response.how == Response::Break::silence) {
    stream->quiet_until = now_ + response.silence;
    response.breaks_at = never;
    return false;
  } else if (response.how == Response::Break::hang_up) {
    reopen(stream);
    return true;
  } else {
    stream->fetcher->error = Outcome::transient;
  }
  remove(stream);
  return true;
}

bool Downloads::step(double wall) {
  int permits = scenario_.runtime == Runtime::containerd_2 ? scenario_.permits : 1'000'000;
  for (auto stream = streams_.begin(); stream != streams_.end(); ++stream) {
    const bool has_permit = permits-- > 0;
    if (stream->fetcher != nullptr) {
      if (has_permit && step(stream, wall)) return true;
    } else if (now_ >= stream->quiet_until) {
      remove(stream);
      return true;
    }
  }
  return false;
}

double Downloads::plan() {
  std::vector<double*> flowing;
  for (std::size_t registry = 0; registry < scenario_.registries.size(); ++registry) {
    std::vector<double*> its_own;
    for (Stream& stream : streams_) {
      if (scenario_.images[stream.image].registry != registry) continue;
      const bool flows = stream.fetcher != nullptr && stream.response && now_ >= stream.quiet_until;
      stream.rate = flows ? stream.response->rate : 0;
      if (flows) its_own.push_back(&stream.rate);
    }
    share(its_own, scenario_.registries[registry].total_rate);
    flowing.insert(flowing.end(), its_own.begin(), its_own.end());
  }
  share(flowing, scenario_.link_rate);

  double next = never;
  for (const Stream& stream : streams_) {
    if (stream.quiet_until > now_) next = std::min(next, stream.quiet_until);
    if (stream.rate == 0) continue;
    next = std::min(next, now_ + (limit(stream) - stream.position) / stream.rate + 1e-6);
  }
  return next;
}

void Downloads::advance_to(double time) {
  for (Stream& stream : streams_) {
    if (stream.rate == 0) continue;
    Stored& stored = *stream.stored;
    const double offered = stream.position + stream.rate * (time - now_);
    const double reached = std::min(offered, limit(stream));
    registries_.count_bytes(stream.image, reached - stream.position);
    stream.position = reached;
    stored.received = std::max(stored.received, reached);
    const double steps = std::floor((stored.received - stored.written) / write_step);
    if (steps < 1) continue;
    stored.written += steps * write_step;
    stored.written_at = time - (offered - stored.written) / stream.rate;
  }
  now_ = time;
}

}  // namespace pulld::simulation
