#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pulld/config/settings.hpp"
#include "pulld/image/reference.hpp"

// What the settings say about one caller or image. In each, `reference` is what parse_reference
// made of the requested name, and so empty for a name it could not read.
namespace pulld::config {

// From the request's sandbox config; all empty for a client that sends none.
struct Pod {
  std::string namespace_name;
  StringMap labels;
  StringMap annotations;
};

// The first rule that matches; failing that, critical for system namespaces and else normal.
scheduler::Priority priority_of(const Settings& settings, const Pod& pod,
                                const std::optional<image::Reference>& reference);

struct Violation {
  std::string rule;
  bool enforced = true;  // False in audit mode: report it, and let the pull go ahead.
  std::string message;   // One printable line that names the rule, for the pod's event.
};

// The first enforcing rule that the pull breaks; failing that, the first auditing one.
std::optional<Violation> check_policy(const Settings& settings, std::string_view namespace_name,
                                      const std::optional<image::Reference>& reference);

// The same for a short name whose registry is unknown. It breaks every rule that lists images.
std::optional<Violation> check_unresolved(const Settings& settings, std::string_view namespace_name,
                                          const image::Reference& reference);

// The name under which the image's registry is limited and counted. All spellings of a registry
// share one, unless registryLimits has a key for each.
std::string registry_key(const Settings& settings, const image::Reference& reference);

// Whether the copy on the node may answer for the image while its registry is down.
bool has_outage_fallback(const Settings& settings, const image::Reference& reference);

// Whether any of pinnedImages matches the name.
bool is_pinned(const Settings& settings, std::string_view tag_or_digest);

}  // namespace pulld::config
