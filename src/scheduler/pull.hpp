#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "download.hpp"
#include "pulld/base/units.hpp"
#include "pulld/scheduler/ids.hpp"
#include "registry.hpp"
#include "retry.hpp"

namespace pulld::scheduler {

struct Caller {
  std::string pod_namespace;
  std::string pod_name;
  Priority priority = Priority::normal;
};

enum class Place {
  nowhere,  // Between two of the others.
  queue,
  delay,  // Not to be queued before Pull::not_before.
  slot,
  aside,
};

// What, other than its registry, keeps a running pull from getting bytes.
enum class Blocker { none, shared_layer, permit };

// How a running pull is doing, as of the last look.
struct Health {
  bool visible = true;          // False: there is no telling, and a stop may lose everything.
  Instant active_at{};          // The last sign of life, or the last moment that it was blocked.
  int streams_when_active = 0;  // On the whole node.
  Blocker blocker = Blocker::none;
  Instant blocked_since{};
  PullId layer_holder{};
  std::optional<Instant> behind_since;  // Getting a small part of its share of the link.
  bool lagging = false;                 // And for long enough that it is no accident.
};

struct LinkVerdict {
  int streams_ahead = 0;
  int samples_seen = 0;
};

struct Pull {
  PullId id{};
  std::string merge_key;
  std::string image;
  std::string registry_host;
  Registry* registry = nullptr;
  std::map<CallerId, Caller> callers;
  std::array<int, 3> callers_by_priority{};
  Caller lead;  // The first of its most urgent callers.

  Place place = Place::nowhere;
  Instant arrived_at{};
  Instant placed_at{};  // When it last started or stopped running.
  Instant not_before{};
  Instant served_at{};  // Its arrival, its last progress or its last turn.
  std::optional<Instant> token_wanted_at;

  // What it is ranked by.
  double clock_at_arrival = 0;  // Its own bytes move this on, as they are no waiting.
  std::optional<double> work;   // Its share of the bytes still missing, if known.
  double slowness = 1;          // How many times slower than the link it is by its own fault.
  bool present = false;
  bool paused_overdue = false;  // So it counts as lagging until it shows a byte again.
  bool suspect = false;         // It stalled or crawled, and has not picked up speed since.

  // What the link looked like when it was last started or shed. Neither is undone until that
  // changes.
  std::optional<LinkVerdict> verdict;

  Download download;
  Health health;
  Duration unproductive{};  // Time spent trying since its last progress.
  Duration served_for{};    // Time spent with a layer being fetched.
  Duration unpacked_for{};
  Retry retry;
  int attempts = 0;
  int restarts = 0;  // Forced by pulld. Each doubles its patience.
  Bytes downloaded_at_restart = 0;
  int evictions = 0;
  int runtime_losses = 0;
  int refused_resumes = 0;  // Since a download of one of its layers was last interrupted.
  bool awaits_cores = false;
  int turns = 0;
  Instant turn_ends_at{};

  Bytes downloaded = 0;
  Duration queued_for{};
  Duration ran_for{};
  std::optional<Instant> unpacking_since;

  [[nodiscard]] bool running() const { return place == Place::slot || place == Place::aside; }
  [[nodiscard]] Duration silence() const { return download.looked_at() - health.active_at; }
};

}  // namespace pulld::scheduler
