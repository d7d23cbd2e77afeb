#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/image/pattern.hpp"
#include "pulld/scheduler/ids.hpp"
#include "pulld/scheduler/policy.hpp"

namespace pulld::config {

// Tried in this order when no runtime socket is configured: containerd, k3s and RKE2, CRI-O.
inline constexpr std::array<std::string_view, 3> usual_runtime_sockets{
    "/run/containerd/containerd.sock", "/run/k3s/containerd/containerd.sock",
    "/run/crio/crio.sock"};

// The ceiling of `serializeImagePulls: auto` when maxParallelImagePulls is not set.
inline constexpr int default_adaptive_ceiling = 16;

struct HostPort {
  std::string host;  // An IP address; empty is every interface.
  int port = 0;

  bool operator==(const HostPort&) const = default;
};

enum class ProgressSource { automatic, none };
enum class LogFormat { text, json };
enum class LogLevel { debug, info, warning, error };
enum class PolicyMode { enforce, audit };

using StringMap = std::map<std::string, std::string>;

// Matches a caller that meets every condition given. In a list, one entry has to match.
struct PriorityRule {
  scheduler::Priority priority = scheduler::Priority::normal;
  std::vector<std::string> namespaces;  // Globs.
  std::vector<image::Pattern> images;
  StringMap labels;  // All have to be there. Values are globs.
  StringMap annotations;
  std::optional<bool> static_pod;

  bool operator==(const PriorityRule&) const = default;
};

// A pull has to pass every rule that covers its namespace.
struct PolicyRule {
  std::string name;
  PolicyMode mode = PolicyMode::enforce;
  std::vector<std::string> namespaces;  // Globs. Empty: every caller.
  std::vector<std::string> except_namespaces;
  std::vector<image::Pattern> allow;  // Empty: whatever is not denied.
  std::vector<image::Pattern> deny;
  bool require_digest = false;

  bool operator==(const PolicyRule&) const = default;
};

struct RegistryMirror {
  // In order, at least one: "http[s]://host[:port][/path]" without a trailing slash.
  std::vector<std::string> endpoints;
  std::string ca_file;  // Absolute. Empty: the system's certificates.
  bool fall_back_to_origin = true;

  bool operator==(const RegistryMirror&) const = default;
};

// The validated result of all files and flags.
struct Settings {
  std::string listen_socket = "/run/pulld/pulld.sock";
  std::optional<std::string> runtime_socket;  // Empty: the first of the usual ones that exists.
  std::optional<HostPort> metrics_address = HostPort{"127.0.0.1", 10270};
  scheduler::Policy scheduling;
  ProgressSource progress_source = ProgressSource::automatic;
  LogFormat log_format = LogFormat::text;
  LogLevel log_level = LogLevel::info;
  std::vector<std::string> pre_pull_images;  // As written; each is a valid reference.
  bool pre_pull_for_all_pods = false;        // Otherwise one that needs a login is kept private.
  std::vector<image::Pattern> pinned_images;
  std::vector<image::Pattern> outage_fallback_images;
  std::vector<PriorityRule> priority_rules;
  std::vector<PolicyRule> image_policy;
  std::map<std::string, RegistryMirror> registry_mirrors;  // By the origin's normalised host.

  bool operator==(const Settings&) const = default;
};

}  // namespace pulld::config
