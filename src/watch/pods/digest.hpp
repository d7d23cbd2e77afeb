#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "splitter.hpp"

namespace pulld::watch {

// A pod as the CRI and events name it.
struct PodName {
  std::string uid;
  std::string pod_namespace;
  std::string name;

  bool operator==(const PodName&) const = default;
  bool operator<(const PodName& other) const {
    return std::tie(uid, pod_namespace, name) <
           std::tie(other.uid, other.pod_namespace, other.name);
  }
};

struct NeededImage {
  std::string name;
  bool always = false;

  bool operator==(const NeededImage&) const = default;
};

using Pairs = std::vector<std::pair<std::string, std::string>>;

// What pulld is told of a pod, beside its name. proto/watch.proto explains the fields.
struct PodNeeds {
  std::int32_t priority = 0;
  std::vector<NeededImage> images;
  Pairs labels;
  Pairs annotations;

  bool operator==(const PodNeeds&) const = default;
};

// All that is kept of a pod.
struct PodDigest {
  enum class Kind {
    live,
    ended,       // Also deleted, or being deleted.
    mirror,      // Whatever its phase.
    unreadable,  // Only its name is known. It has the lowest priority.
  };

  Kind kind = Kind::unreadable;
  PodName id;              // The UID is empty if not even that could be read.
  std::string static_uid;  // Of a mirror pod.
  PodNeeds needs;
  std::vector<std::string> pull_secrets;
};

// One item of a list, or one event of a watch.
struct PodUpdate {
  std::string type;  // An event's: ADDED, MODIFIED, DELETED, BOOKMARK or ERROR.
  std::string resource_version;
  PodDigest pod;
  std::string problem;  // Why the pod is unreadable, or the message of an ERROR.
  int error_code = 0;
};

PodUpdate read_list_item(const ObjectText& object);
PodUpdate read_watch_event(const ObjectText& line);

}  // namespace pulld::watch
