#include "pulld/config/render.hpp"

#include <fmt/core.h>

#include "pulld/config/duration.hpp"
#include "pulld/config/quantity.hpp"
#include "pulld/config/yaml.hpp"
#include "spellings.hpp"

namespace pulld::config {
namespace {

// A value is one line without a line break, or a block in which every line ends in one.
using Yaml = std::string;

Yaml indented(const Yaml& block) {
  Yaml result;
  for (const char c : block) {
    if (result.empty() || result.back() == '\n') result += "  ";
    result += c;
  }
  return result;
}

Yaml field(std::string_view key, const Yaml& value) {
  const bool block = value.ends_with('\n');
  return yaml::quote(key) + (block ? ":\n" + indented(value) : ": " + value + '\n');
}

Yaml to_yaml(bool value) {
  return value ? "true" : "false";
}
Yaml to_yaml(const std::optional<int>& value) {
  return value ? std::to_string(*value) : "null";
}
Yaml to_yaml(const std::string& text) {
  return yaml::quote(text);
}
Yaml to_yaml(const image::Pattern& pattern) {
  return yaml::quote(pattern.text());
}
Yaml to_yaml(const scheduler::RegistryLimits& limits);
Yaml to_yaml(const RegistryMirror& mirror);
Yaml to_yaml(const PriorityRule& rule);
Yaml to_yaml(const PolicyRule& rule);

template <class T>
Yaml to_yaml(const std::vector<T>& items) {
  Yaml block;
  for (const T& item : items) {
    block += '-' + indented(to_yaml(item)).substr(1);
    if (!block.ends_with('\n')) block += '\n';
  }
  return items.empty() ? "[]" : block;
}

template <class T>
Yaml to_yaml(const std::map<std::string, T>& map) {
  Yaml block;
  for (const auto& [key, value] : map) block += field(key, to_yaml(value));
  return map.empty() ? "{}" : block;
}

template <class T>
Yaml field_unless_empty(std::string_view key, const T& value) {
  return value.empty() ? "" : field(key, to_yaml(value));
}

Yaml to_yaml(const scheduler::RegistryLimits& limits) {
  return field("registryPullQPS", fmt::format("{}", limits.rate.qps)) +
         field("registryBurst", std::to_string(limits.rate.burst)) +
         field("maxParallelImagePulls", to_yaml(limits.max_parallel));
}

Yaml to_yaml(const RegistryMirror& mirror) {
  return field("endpoints", to_yaml(mirror.endpoints)) +
         field_unless_empty("caFile", mirror.ca_file) +
         field("fallBackToOrigin", to_yaml(mirror.fall_back_to_origin));
}

Yaml to_yaml(const PriorityRule& rule) {
  return field("priority", spelling(rule.priority)) +
         field_unless_empty("namespaces", rule.namespaces) +
         field_unless_empty("images", rule.images) + field_unless_empty("labels", rule.labels) +
         field_unless_empty("annotations", rule.annotations) +
         (rule.static_pod ? field("staticPod", to_yaml(*rule.static_pod)) : "");
}

Yaml to_yaml(const PolicyRule& rule) {
  return field("name", to_yaml(rule.name)) + field("mode", spelling(rule.mode)) +
         field_unless_empty("namespaces", rule.namespaces) +
         field_unless_empty("exceptNamespaces", rule.except_namespaces) +
         field_unless_empty("allow", rule.allow) + field_unless_empty("deny", rule.deny) +
         field("requireDigest", to_yaml(rule.require_digest));
}

Yaml endpoint(const std::optional<std::string>& socket) {
  return yaml::quote(socket ? "unix://" + *socket : "");
}

// Every top-level key, in the same order for all settings.
std::vector<Yaml> fields_of(const Settings& settings) {
  const scheduler::Policy& policy = settings.scheduling;
  const bool serial = !policy.adaptive && policy.max_parallel == 1;
  const auto& metrics = settings.metrics_address;
  return {
      field("listenEndpoint", endpoint(settings.listen_socket)),
      field("containerRuntimeEndpoint", endpoint(settings.runtime_socket)),
      field("metricsBindAddress", yaml::quote(metrics ? render(*metrics) : "")),
      field("observeOnly", to_yaml(policy.observe_only)),
      field("serializeImagePulls", policy.adaptive ? "auto" : to_yaml(serial)),
      field("maxParallelImagePulls", to_yaml(serial ? std::nullopt : policy.max_parallel)),
      field("registryPullQPS", fmt::format("{}", policy.rate.qps)),
      field("registryBurst", std::to_string(policy.rate.burst)),
      field("pullOrder", spelling(policy.order)),
      field("progressSource", spelling(settings.progress_source)),
      field("imagePullProgressTimeout", format_duration(policy.progress_timeout)),
      field("imagePullTimeout", format_duration(policy.pull_timeout)),
      field("slowPullThreshold", format_duration(policy.slow_threshold)),
      field("maxSlowPulls", std::to_string(policy.max_slow)),
      field("backgroundDiskReserve", format_reserve(policy.reserve)),
      field("backgroundBandwidth", format_quantity(policy.background_rate)),
      field("logging", field("format", spelling(settings.log_format)) +
                           field("level", spelling(settings.log_level))),
      field("registryLimits", to_yaml(policy.registries)),
      field("registryMirrors", to_yaml(settings.registry_mirrors)),
      field("priorityRules", to_yaml(settings.priority_rules)),
      field("imagePolicy", to_yaml(settings.image_policy)),
      field("prePullImages", to_yaml(settings.pre_pull_images)),
      field("prePullForAllPods", to_yaml(settings.pre_pull_for_all_pods)),
      field("pinnedImages", to_yaml(settings.pinned_images)),
      field("outageFallbackImages", to_yaml(settings.outage_fallback_images)),
  };
}

std::vector<Yaml> fields_that_differ(const Settings& settings, const Settings& other) {
  const std::vector<Yaml> ours = fields_of(settings);
  const std::vector<Yaml> theirs = fields_of(other);
  std::vector<Yaml> different;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    if (ours[i] != theirs[i]) different.push_back(ours[i]);
  }
  return different;
}

}  // namespace

std::string render(const Settings& settings, Keys keys) {
  std::vector<Yaml> fields =
      keys == Keys::all ? fields_of(settings) : fields_that_differ(settings, Settings{});
  if (keys == Keys::non_default && settings.scheduling.adaptive) {
    std::erase(fields, field("maxParallelImagePulls", std::to_string(default_adaptive_ceiling)));
  }
  std::string text = fmt::format("apiVersion: {}\nkind: {}\n", pulld_api_version, pulld_kind);
  for (const Yaml& lines : fields) text += lines;
  return text;
}

std::string render(const HostPort& address) {
  if (address.host.find(':') == std::string::npos) {
    return fmt::format("{}:{}", address.host, address.port);
  }
  return fmt::format("[{}]:{}", address.host, address.port);
}

std::vector<std::string> keys_needing_restart(const Settings& running, const Settings& wanted) {
  std::vector<std::string> keys;
  for (const Yaml& lines : fields_that_differ(wanted, after_reload(running, wanted))) {
    keys.push_back(lines.substr(0, lines.find(':')));
  }
  return keys;
}

Settings after_reload(const Settings& running, Settings wanted) {
  wanted.listen_socket = running.listen_socket;
  wanted.runtime_socket = running.runtime_socket;
  wanted.metrics_address = running.metrics_address;
  wanted.progress_source = running.progress_source;
  return wanted;
}

}  // namespace pulld::config
