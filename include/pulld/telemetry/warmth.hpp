#pragma once

#include <string>
#include <string_view>
#include <vector>

// How far the node is from having the operator's images, and from fetching pods' images ahead.
namespace pulld::telemetry {

enum class PrePullState { present, coming, retrying, failed };

std::string_view name(PrePullState state);

struct PrePullStatus {
  std::string image;
  PrePullState state = PrePullState::coming;
  std::string_view cause;  // One of a few words, for a metric's label. Empty if all is well.
  std::string reason;      // The same for people, and without secrets.
  bool kept_private = false;
};

struct WatchStatus {
  bool connected = false;
  std::string problem;  // Why pulld-watch does not see the API server.
  bool kubelet_connected = false;
};

struct Warmth {
  std::vector<PrePullStatus> pre_pulls;
  WatchStatus watch;
};

}  // namespace pulld::telemetry
