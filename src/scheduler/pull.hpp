#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "callers.hpp"
#include "download.hpp"
#include "pulld/base/units.hpp"
#include "pulld/scheduler/ids.hpp"
#include "registry.hpp"
#include "retry.hpp"

namespace pulld::scheduler {

// What pulld's own stops and holds have cost a pull.
struct Account {
  Duration lost_time{};
  Bytes lost_bytes = 0;
  Bytes bytes_at_risk = 0;  // The partial layers of stops that have not been seen to resume.
};

// What long first steps seemed to show, until it is clear that no quicker step follows them.
struct Unconfirmed {
  Instant until{};
  std::vector<Segment> segments;
  std::optional<Step> first_step;
};

// Written by the observer.
struct Measured {
  Download download;
  std::optional<Duration> setup;  // From its first attempt's start to its first layer request.
  Duration first_byte{};          // From a layer's request to its first byte.
  Duration streamed_for{};
  std::optional<Unconfirmed> unconfirmed;
  Bytes downloaded = 0;
  Bytes refetched = 0;           // See event::Finished.
  bool present = false;          // An image of this name is on the node.
  bool flushed_nothing = false;  // It had asked for layers, and a stop showed no byte of them.
  bool awaits_permit = false;
  bool met_lock = false;  // At some time it has had a layer_holder.
  PullId layer_holder{};  // The running pull whose lock on a layer keeps this one idle.
  std::optional<Instant> short_of_space_since;  // Its least need is more than the disk has free.
};

enum class Phase { resolving, downloading, unpacking };

// The one answer to "is it stuck?". A pull that is stopped keeps its health until it moves again.
enum class Health {
  unobserved,  // There is no progress data, so a stop may lose everything.
  healthy,
  lagging,  // It gets far less than its share of the link, or waits for its first byte.
  stalled,  // It has lagged in silence for seconds.
};

// What, other than its registry, keeps a running pull from getting bytes.
enum class BlockedBy { nothing, layer, permit };

// Written by the judge.
struct Verdict {
  Phase phase = Phase::resolving;
  Health health = Health::healthy;
  BlockedBy blocked_by = BlockedBy::nothing;
  bool slow = false;              // It does not make use of a slot.
  bool stalled_itself = false;    // Since its last progress, and not just behind another's layer.
  bool waited_for_layer = false;  // Behind a stalled pull, since its last progress.
  // It was the first to ask for a layer, and had to pass it on before any byte came. The time that
  // others then spend on that layer does not count against it.
  bool lost_first_try = false;
  Instant phase_since{};
  Instant blocked_since{};
  std::optional<Instant> behind_since;  // Below its share, though perhaps by accident.
  std::optional<Instant> unseen_since;  // Its inspections fail.
  Duration without_progress{};          // Time spent trying, across attempts.
};

enum class Place {
  none,     // Between two of the others.
  queue,    // It waits for its turn.
  rest,     // It was displaced, and is not queued before Pull::not_before.
  backoff,  // Likewise, after an error.
  slot,
  overflow,  // It runs without a slot. At most maxSlowPulls do.
};

// Written by the table.
struct Attempts {
  int count = 0;
  std::uint64_t callers_before = 0;  // The last one answers callers up to this Caller::sequence.
  bool for_prefetch = false;         // The last one answers only prefetches.
  bool next_from_zero = false;
  bool blames_resuming = false;  // It failed on resuming, and the proof is due from a fresh one.
  int reconnects = 0;            // Each doubles the patience for the next.
  Bytes downloaded_at_reconnect = 0;
  int displacements = 0;    // Each doubles the rest that follows.
  int fruitless_stops = 0;  // Reconnects and displacements since its last step.
  Bytes staged_at_stop = 0;
  bool flushed_at_timeout = false;
  bool paused_unseen = false;  // It was paused without progress data, so the loss is unknown.
  Failures failures;
};

// The kinds of waiting pulls that the fair queue keeps apart, so that none hides another.
enum class Kind { untried, present, tried, stuck };

struct Flow;

// A pull's place in the line of one tenant.
struct Ticket {
  Flow* flow = nullptr;
  double backlog = 0;   // What it adds to the flow's backlog.
  double position = 0;  // Its key in the flow's line, if it waits.
};

// Written by the fair queue.
struct Standing {
  std::vector<Ticket> tickets;
  // What it has used of each resource, in bytes of link time. It is charged for the largest.
  double link_used = 0;
  double slot_used = 0;
  double tokens_used = 0;
  Instant charged_at{};
};

struct Pull {
  PullId id{};
  std::string merge_key;
  std::string image;
  Registry* registry = nullptr;
  Instant arrived_at{};
  // Its callers joined a download that has just succeeded, so only the tag is left to check.
  bool rechecks_tag = false;
  bool follows_prefetch = false;  // See event::Finished.

  std::map<std::uint64_t, Caller*> callers;           // By Caller::sequence.
  std::map<Tenant, std::set<std::uint64_t>> tenants;  // With their callers, the most urgent first.
  Caller shown;                                       // The caller that events name.

  Place place = Place::none;
  Instant placed_at{};  // When it last started, stopped, or ended a back-off.
  Instant not_before{};
  Instant earliest_retry{};
  std::optional<Instant> token_wanted_at;
  Duration queued_for{};
  Duration backed_off_for{};
  Duration ran_for{};

  Attempts attempts;
  Measured measured;
  Verdict verdict;
  Account account;
  Standing standing;

  [[nodiscard]] bool running() const { return place == Place::slot || place == Place::overflow; }
  [[nodiscard]] bool stalled() const { return verdict.health == Health::stalled; }
  [[nodiscard]] bool runs_alone() const { return attempts.failures.tries_alone > 0; }
  [[nodiscard]] bool observed() const { return verdict.health != Health::unobserved; }
  [[nodiscard]] const Download& download() const { return measured.download; }
  [[nodiscard]] Priority priority() const { return shown.tenant.priority; }
  [[nodiscard]] bool is_prefetch() const { return shown.tenant.prefetch; }
  [[nodiscard]] double pods() const { return std::max(1.0, static_cast<double>(callers.size())); }

  // A stop has shown that its layers had not begun, as when a cache fills before it answers.
  [[nodiscard]] bool awaits_first_byte() const {
    return measured.flushed_nothing && !download().attempt_stepped() &&
           download().partial_bytes() == 0;
  }
  [[nodiscard]] bool has_single_use_login() const {
    return download().staging() && download().staging()->seen().single_use_login;
  }
  // CRI-O locks its store while it unpacks, and other pulls then cannot begin or end a layer.
  [[nodiscard]] bool awaits_store() const {
    const auto& staging = download().staging();
    return staging && staging->seen().store_busy && staging->seen().streams == 0 &&
           !staging->seen().unpacking;
  }
  // The one answer to "does it use the link?".
  [[nodiscard]] bool uses_link() const {
    return running() && verdict.health == Health::healthy && verdict.phase != Phase::unpacking &&
           verdict.blocked_by != BlockedBy::layer;
  }
  // A stall within a layer may be one dead connection, and a short lag an accident, so after
  // either the pull keeps its rank for a second try.
  [[nodiscard]] bool ranks_last() const {
    const bool second_try =
        attempts.fruitless_stops < 2 && (download().partial_bytes() > 0 || !verdict.stalled_itself);
    return observed() ? stalled() && !second_try : attempts.displacements > 0;
  }
};

}  // namespace pulld::scheduler
