#include "pulld/config/rules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace pulld::config {
namespace {

using image::Pattern;
using image::Reference;

// Until these pods run, the node has no network and nothing else can start.
constexpr std::array critical_namespaces{"kube-system", "calico-system", "tigera-operator",
                                         "cilium",      "cilium-system", "kube-flannel"};

bool any_glob_matches(const std::vector<std::string>& globs, std::string_view text) {
  return std::any_of(globs.begin(), globs.end(),
                     [text](const std::string& glob) { return image::glob_matches(glob, text); });
}

// Pattern::matches or Pattern::may_match.
using Comparison = bool (Pattern::*)(const Reference&) const;

const Pattern* first_match(const std::vector<Pattern>& patterns, const Reference& reference,
                           Comparison comparison = &Pattern::matches) {
  const auto match = std::find_if(patterns.begin(), patterns.end(), [&](const Pattern& pattern) {
    return (pattern.*comparison)(reference);
  });
  return match == patterns.end() ? nullptr : &*match;
}

bool has_all(const StringMap& wanted, const StringMap& present) {
  return std::all_of(wanted.begin(), wanted.end(), [&present](const auto& entry) {
    const auto found = present.find(entry.first);
    return found != present.end() && image::glob_matches(entry.second, found->second);
  });
}

// The kubelet overwrites this annotation, so a pod's author cannot forge it.
bool is_static(const Pod& pod) {
  const auto source = pod.annotations.find("kubernetes.io/config.source");
  return source != pod.annotations.end() && (source->second == "file" || source->second == "http");
}

bool matches(const PriorityRule& rule, const Pod& pod, const std::optional<Reference>& reference) {
  // Another spelling of a registry must neither gain a priority nor escape a demotion.
  const Comparison comparison =
      rule.priority == scheduler::Priority::background ? &Pattern::may_match : &Pattern::matches;
  return (rule.namespaces.empty() || any_glob_matches(rule.namespaces, pod.namespace_name)) &&
         (rule.images.empty() ||
          (reference && first_match(rule.images, *reference, comparison) != nullptr)) &&
         has_all(rule.labels, pod.labels) && has_all(rule.annotations, pod.annotations) &&
         (!rule.static_pod || *rule.static_pod == is_static(pod));
}

bool covers(const PolicyRule& rule, std::string_view namespace_name) {
  return (rule.namespaces.empty() || any_glob_matches(rule.namespaces, namespace_name)) &&
         !any_glob_matches(rule.except_namespaces, namespace_name);
}

std::optional<std::string> reason_to_refuse(const PolicyRule& rule, std::string_view namespace_name,
                                            const std::optional<Reference>& reference) {
  // In any namespace: the runtime might read the name in a way that no rule foresaw.
  if (!reference) return "the image name is not a valid reference";
  if (!covers(rule, namespace_name)) return std::nullopt;
  if (const Pattern* denied = first_match(rule.deny, *reference, &Pattern::may_match)) {
    return fmt::format("{} matches the denied pattern {}", reference->name, denied->text());
  }
  if (!rule.allow.empty() && first_match(rule.allow, *reference) == nullptr) {
    return reference->name + " is not on the allow list";
  }
  if (rule.require_digest && reference->digest.empty()) {
    return reference->name + " is not named by digest";
  }
  return std::nullopt;
}

template <class Reason>
std::optional<Violation> first_violation(const Settings& settings, Reason reason_of) {
  for (const PolicyMode mode : {PolicyMode::enforce, PolicyMode::audit}) {
    for (const PolicyRule& rule : settings.image_policy) {
      if (rule.mode != mode) continue;
      const auto reason = reason_of(rule);
      if (!reason) continue;
      const bool enforced = mode == PolicyMode::enforce;
      return Violation{rule.name, enforced,
                       fmt::format("pulld image policy rule \"{}\" {} this pull: {}", rule.name,
                                   enforced ? "refuses" : "would refuse", *reason)};
    }
  }
  return std::nullopt;
}

}  // namespace

scheduler::Priority priority_of(const Settings& settings, const Pod& pod,
                                const std::optional<Reference>& reference) {
  for (const PriorityRule& rule : settings.priority_rules) {
    if (matches(rule, pod, reference)) return rule.priority;
  }
  const bool critical = std::find(critical_namespaces.begin(), critical_namespaces.end(),
                                  pod.namespace_name) != critical_namespaces.end();
  return critical ? scheduler::Priority::critical : scheduler::Priority::normal;
}

std::optional<Violation> check_policy(const Settings& settings, std::string_view namespace_name,
                                      const std::optional<Reference>& reference) {
  return first_violation(settings, [&](const PolicyRule& rule) {
    return reason_to_refuse(rule, namespace_name, reference);
  });
}

std::optional<Violation> check_unresolved(const Settings& settings, std::string_view namespace_name,
                                          const Reference& reference) {
  return first_violation(settings, [&](const PolicyRule& rule) -> std::optional<std::string> {
    if (covers(rule, namespace_name) && !(rule.allow.empty() && rule.deny.empty())) {
      return "registries.conf does not tell which registry this short name means; name one";
    }
    return reason_to_refuse(rule, namespace_name, reference);
  });
}

std::string registry_key(const Settings& settings, const Reference& reference) {
  const auto& limited = settings.scheduling.registries;
  if (limited.contains(reference.registry)) return reference.registry;
  std::string canonical = image::canonical_registry(reference.registry);
  if (limited.contains(canonical)) return canonical;
  for (const auto& [key, limits] : limited) {
    if (image::canonical_registry(key) == canonical) return key;
  }
  return canonical;
}

bool has_outage_fallback(const Settings& settings, const Reference& reference) {
  return first_match(settings.outage_fallback_images, reference) != nullptr;
}

bool is_pinned(const Settings& settings, std::string_view tag_or_digest) {
  if (settings.pinned_images.empty()) return false;
  const auto reference = image::parse_reference(tag_or_digest);
  return reference && first_match(settings.pinned_images, *reference) != nullptr;
}

}  // namespace pulld::config
