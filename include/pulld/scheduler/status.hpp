#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/scheduler/ids.hpp"

// The scheduler's present state, for people.
namespace pulld::scheduler {

enum class PullState {
  queued,       // Never started.
  paused,       // Started before, and waits to go on.
  backing_off,  // Waits to retry after an error.
  resolving,    // Running, and the manifest has not arrived.
  downloading,  // Also any running pull that shows no progress data.
  unpacking,
  stalled,
};
inline constexpr std::size_t pull_state_count = 7;

// Why a pull is not moving.
enum class WaitReason {
  none,
  pulls_ahead,  // See PullStatus::ahead.
  node_token,
  registry_token,
  registry_limit,
  registry_cooldown,  // PullStatus::wait is the time left.
  retry,              // PullStatus::wait is the time left.
  io_pressure,
  cores_busy,
  admissions_paused,  // PullStatus::wait is the time left.
  runtime_away,
  shared_layer,
  download_permit,
  no_bytes,  // PullStatus::wait is the silence so far.
  disk_space,
  bandwidth_cap,  // PullStatus::wait is the time left.
};

struct Waiter {
  CallerId caller{};
  std::string pod_namespace;
  std::string pod_name;
  bool prefetch = false;
  std::string pod_uid;
  Duration waited{};
};

struct PullStatus {
  PullId pull{};
  std::string image;
  std::string registry;
  Priority priority = Priority::normal;
  PullState state = PullState::queued;
  bool without_slot = false;  // It gave up its slot, and runs on.
  std::vector<Waiter> waiters;
  int attempts = 0;
  Duration age{};
  std::optional<Bytes> total;  // Leaves out layers that were on the node already.
  Bytes done = 0;
  double bytes_per_second = 0;
  std::optional<Duration> time_left;
  WaitReason reason = WaitReason::none;
  int ahead = 0;
  Duration wait{};
  bool prefetch = false;  // All its waiters are.
};

// It leaves out prefetches, but for their count.
struct Summary {
  std::array<std::size_t, pull_state_count> pulls{};  // Indexed by PullState.
  std::size_t callers = 0;
  std::size_t without_slot = 0;
  std::size_t prefetches = 0;
  Duration longest_wait{};           // Of the pulls that are not running.
  Duration longest_silence{};        // Time spent trying without progress, across attempts.
  double link_bytes_per_second = 0;  // The estimated capacity; 0 until measured.
  bool io_pressure = false;
  std::optional<Duration> admissions_paused_for;
  bool observe_only = false;
};

}  // namespace pulld::scheduler
