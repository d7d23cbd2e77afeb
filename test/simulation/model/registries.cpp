#include "simulation/model/registries.hpp"

#include <cmath>

namespace pulld::simulation {
namespace {

using scheduler::Outcome;

constexpr int ok = 200;
constexpr int requests_for_a_429 = 6;  // containerd repeats the request at once, five times.
constexpr double header_timeout = 30;  // containerd 1 has none.
constexpr double trickle_rate = 20e3;
constexpr double stalls_at_share = 0.3;

std::optional<Outcome> error_for(int status) {
  switch (status) {
    case ok:
      return std::nullopt;
    case 401:
      return Outcome::unauthorized;
    case 403:
      return Outcome::forbidden;
    case 404:
      return Outcome::not_found;
    case 416:
      return Outcome::bad_range;
    case 429:
      return Outcome::throttled;
    default:
      return status >= 500 ? Outcome::transient : Outcome::other_error;
  }
}

}  // namespace

Registries::Registries(const Scenario& scenario)
    : scenario_{scenario}, seen_(scenario.images.size()), traffic_(scenario.images.size()) {}

const Remote& Registries::remote_of(std::size_t image) const {
  return scenario_.registries[scenario_.images[image].registry];
}

int Registries::rejection(std::size_t image, Stage stage, double now) {
  const Remote& remote = remote_of(image);
  for (const auto* candidate : {&remote.rejection, &scenario_.images[image].rejection}) {
    if (!*candidate) continue;
    const Rejection& rule = **candidate;
    if (rule.stage != stage || !rule.period.covers(now + remote.dead_mirror)) continue;
    if (!rule.times || seen_[image].rejected++ < *rule.times) return rule.status;
  }
  return ok;
}

// The origin thinks for `wait` before it answers with `status`.
Response Registries::exchange(std::size_t image, int status, double wait) {
  const Remote& remote = remote_of(image);
  const int requests = (status == 429 ? requests_for_a_429 : 1) + (remote.empty_mirror ? 1 : 0);
  traffic_[image].requests += requests;
  const bool times_out = scenario_.runtime == Runtime::containerd_2 && wait > header_timeout;
  return {.delay = remote.dead_mirror + requests * remote.latency + scenario_.costs.overhead +
                   (times_out ? header_timeout : wait),
          .error = times_out ? Outcome::transient : error_for(status),
          .rate = remote.stream_rate};
}

// Of several hosts' errors for a blob, containerd reports the first host's.
Response Registries::get_blob(std::size_t image, int status, double wait) {
  Response response = exchange(image, status, wait);
  if (response.error && remote_of(image).dead_mirror > 0) response.error = Outcome::transient;
  if (response.error && remote_of(image).empty_mirror) response.error = Outcome::not_found;
  return response;
}

Response Registries::resolve(std::size_t image, bool credentials_expired, double now) {
  const Remote& remote = remote_of(image);
  const Image& wanted = scenario_.images[image];
  const int token_status = credentials_expired ? 401 : rejection(image, Stage::token, now);
  double token_time = 0;
  if (remote.wants_token || token_status != ok) {
    // The first request is answered with a challenge, and the second asks for the token.
    traffic_[image].requests += 2;
    token_time = 2 * remote.latency;
    if (token_status != ok) {
      return {.delay = remote.dead_mirror + token_time, .error = error_for(token_status)};
    }
  }
  double wait = remote.manifest_delay;
  if (wanted.fault == Fault::mute) wait = never;
  if (wanted.fault == Fault::fills && !seen_[image].filled) wait += wanted.delay;
  const int status = wanted.fault == Fault::missing ? 404 : rejection(image, Stage::manifest, now);
  Response response = exchange(image, status, wait);
  response.delay += token_time;
  return response;
}

Response Registries::get_manifest(std::size_t image, double now) {
  return get_blob(image, rejection(image, Stage::manifest, now), remote_of(image).manifest_delay);
}

Response Registries::get_config(std::size_t image) {
  return get_blob(image, ok, 0);
}

Response Registries::get_layer(std::size_t image, const Blob& blob, double offset, double now) {
  const Remote& remote = remote_of(image);
  const Image& wanted = scenario_.images[image];
  int status = rejection(image, Stage::layer, now);
  if (status == ok && offset > 0 && remote.range == Range::refused) status = remote.range_status;
  Response response = get_blob(image, status, wanted.fault == Fault::cold ? wanted.delay : 0);
  if (response.error) return response;

  const bool first_of_image = seen_[image].layers.empty();
  const bool first_of_layer = seen_[image].layers.insert(blob.digest).second;
  response.starts_at = remote.range == Range::ignored || wanted.fault == Fault::cuts ? 0 : offset;
  if (wanted.fault == Fault::stall || (wanted.fault == Fault::stall_once && first_of_layer)) {
    response.breaks_at = std::floor(stalls_at_share * blob.size);
  } else if (wanted.fault == Fault::trickle) {
    response.rate = trickle_rate;
  } else if (wanted.fault == Fault::hiccup && first_of_image) {
    response.breaks_at = wanted.after;
    response.silence = wanted.delay;
  } else if (wanted.fault == Fault::cuts) {
    response.breaks_at = wanted.after;
    response.how = Response::Break::hang_up;
  } else if (wanted.fault == Fault::resets) {
    response.breaks_at = response.starts_at + wanted.after;
    response.how = Response::Break::reset;
  }
  return response;
}

bool Registries::corrupts(std::size_t image) {
  const Fault fault = scenario_.images[image].fault;
  return fault == Fault::corrupt ||
         (fault == Fault::corrupt_once && !std::exchange(seen_[image].corrupted, true));
}

}  // namespace pulld::simulation
