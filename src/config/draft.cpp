#include "draft.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "addresses.hpp"
#include "pulld/config/quantity.hpp"
#include "pulld/config/rules.hpp"
#include "read_rules.hpp"

namespace pulld::config {
namespace {

const Settings defaults;

template <class T>
std::optional<Draft::Given<T>> given(std::optional<T> value, const Value& where) {
  if (!value) return std::nullopt;
  return Draft::Given<T>{std::move(*value), where};
}

bool says_auto(const Value& value) {
  return absl::EqualsIgnoreCase(value.node().text, "auto");
}

std::optional<Serialize> read_serialize(const Value& value) {
  if (says_auto(value)) return Serialize::automatic;
  const auto serialize = value.boolean("true, false or auto");
  if (!serialize) return std::nullopt;
  return *serialize ? Serialize::yes : Serialize::no;
}

// To the kubelet a burst of 0 means the default.
int read_burst(const Value& value) {
  const int burst = value.integer(0).value_or(0);
  return burst > 0 ? burst : defaults.scheduling.rate.burst;
}

Duration read_slow_threshold(const Value& value) {
  const auto threshold = value.duration();
  if (threshold == Duration::zero()) value.expect("longer than 0s");
  return threshold.value_or(defaults.scheduling.slow_threshold);
}

Bytes read_bandwidth(const Value& value) {
  auto text = value.text();
  if (!text) return 0;
  if (text->ends_with("/s")) text->resize(text->size() - 2);
  const auto rate = parse_quantity(*text);
  // A small bare number was most likely meant in megabytes or megabits.
  if (!rate || (*rate > 0 && *rate < 10'000)) {
    value.expect("bytes a second, such as 10M or 500Ki: at least 10k, or 0 for no cap");
  }
  return rate.value_or(0);
}

std::optional<scheduler::DiskReserve> read_reserve(const Value& value) {
  if (value.is_null()) return std::nullopt;
  scheduler::DiskReserve reserve{.share = 0};
  const bool is_list = value.node().kind == yaml::Node::Kind::sequence;
  for (const Value& item : is_list ? value.items() : std::vector{value}) {
    const auto text = item.text();
    if (!text) continue;
    // Likewise, a bare 15 was meant as a percentage.
    const Bytes bytes = parse_quantity(*text).value_or(0);
    if (!raise_reserve(reserve, *text) || (bytes > 0 && bytes <= 100)) {
      item.expect("free space such as 15% or 20Gi");
    }
  }
  return reserve;
}

void apply_logging(const Value& map, Settings& settings) {
  if (map.is_null()) {
    settings.log_format = defaults.log_format;
    settings.log_level = defaults.log_level;
  }
  const Fields fields{map, {"format", "level"}};
  if (auto value = fields["format"]) {
    settings.log_format = value->choice<LogFormat>().value_or(defaults.log_format);
  }
  if (auto value = fields["level"]) {
    settings.log_level = value->choice<LogLevel>().value_or(defaults.log_level);
  }
}

// Merges a map whose keys are registries, by calling `apply(registry, entry)`.
template <class T, class Apply>
void apply_by_registry(const Value& map, std::map<std::string, T>& target, Apply apply) {
  if (map.is_null()) target.clear();
  std::map<std::string, Value> seen;
  for (const Value& entry : map.entries()) {
    const auto registry = read_registry_key(entry);
    if (!registry) continue;
    if (const auto [first, fresh] = seen.emplace(*registry, entry); !fresh) {
      entry.reject_as_duplicate_of(first->second);
    } else if (entry.is_null()) {
      target.erase(*registry);
    } else {
      apply(*registry, entry);
    }
  }
}

void apply_registry_limits(const Value& map, Draft& draft) {
  auto& registries = draft.settings.scheduling.registries;
  apply_by_registry(map, registries, [&](const std::string& registry, const Value& entry) {
    scheduler::RegistryLimits& limits = registries[registry];
    const Fields fields{entry, {"registryPullQPS", "registryBurst", "maxParallelImagePulls"}};
    if (auto value = fields["registryPullQPS"]) limits.rate.qps = value->number().value_or(0);
    if (auto value = fields["registryBurst"]) limits.rate.burst = read_burst(*value);
    if (auto value = fields["maxParallelImagePulls"]) limits.max_parallel = value->integer(1);
  });
}

std::vector<std::string> read_endpoints(const Value& list) {
  std::vector<std::string> urls;
  // An invalid URL keeps its place, or the list would be reported again as empty.
  for (const Value& item : list.items()) urls.push_back(read_url(item).value_or(""));
  if (list.node().kind == yaml::Node::Kind::scalar) urls.emplace_back();
  return urls;
}

void apply_registry_mirrors(const Value& map, Draft& draft) {
  auto& mirrors = draft.settings.registry_mirrors;
  apply_by_registry(map, mirrors, [&](const std::string& registry, const Value& entry) {
    RegistryMirror& mirror = mirrors[registry];
    const Fields fields{entry, {"endpoints", "caFile", "fallBackToOrigin"}};
    if (auto value = fields["endpoints"]) mirror.endpoints = read_endpoints(*value);
    if (auto value = fields["caFile"]) mirror.ca_file = read_absolute_path(*value).value_or("");
    if (auto value = fields["fallBackToOrigin"]) {
      mirror.fall_back_to_origin = value->boolean().value_or(true);
    }
    draft.mirror_places.insert_or_assign(registry, entry);
  });
}

struct Key {
  std::string_view name;
  void (*apply)(const Value&, Draft&);
};

// clang-format off
constexpr auto pulld_keys = std::to_array<Key>({
  {"listenEndpoint", [](const Value& v, Draft& d) {
    d.settings.listen_socket = read_socket(v).value_or(defaults.listen_socket); }},
  {"containerRuntimeEndpoint", [](const Value& v, Draft& d) {
    d.runtime_socket = given(read_socket(v), v);
    d.runtime_socket_is_kubelets = false; }},
  {"metricsBindAddress", [](const Value& v, Draft& d) {
    d.settings.metrics_address = v.is_null() ? defaults.metrics_address : read_host_port(v); }},
  {"observeOnly", [](const Value& v, Draft& d) {
    d.settings.scheduling.observe_only = v.boolean().value_or(false); }},
  {"serializeImagePulls", [](const Value& v, Draft& d) {
    d.serialize = given(read_serialize(v), v); }},
  {"maxParallelImagePulls", [](const Value& v, Draft& d) {
    d.max_parallel = given(v.integer(1), v); }},
  {"registryPullQPS", [](const Value& v, Draft& d) {
    d.settings.scheduling.rate.qps = v.number().value_or(defaults.scheduling.rate.qps); }},
  {"registryBurst", [](const Value& v, Draft& d) {
    d.settings.scheduling.rate.burst = read_burst(v); }},
  {"pullOrder", [](const Value& v, Draft& d) {
    d.settings.scheduling.order =
        v.choice<scheduler::PullOrder>().value_or(defaults.scheduling.order); }},
  {"progressSource", [](const Value& v, Draft& d) {
    d.settings.progress_source = v.choice<ProgressSource>().value_or(defaults.progress_source); }},
  {"imagePullProgressTimeout", [](const Value& v, Draft& d) {
    d.settings.scheduling.progress_timeout =
        v.duration().value_or(defaults.scheduling.progress_timeout); }},
  {"imagePullTimeout", [](const Value& v, Draft& d) {
    d.settings.scheduling.pull_timeout =
        v.duration().value_or(defaults.scheduling.pull_timeout); }},
  {"slowPullThreshold", [](const Value& v, Draft& d) {
    d.settings.scheduling.slow_threshold = read_slow_threshold(v); }},
  {"maxSlowPulls", [](const Value& v, Draft& d) {
    d.settings.scheduling.max_slow = v.integer(0).value_or(defaults.scheduling.max_slow); }},
  {"backgroundDiskReserve", [](const Value& v, Draft& d) { d.reserve = read_reserve(v); }},
  {"backgroundBandwidth", [](const Value& v, Draft& d) {
    d.settings.scheduling.background_rate = read_bandwidth(v); }},
  {"logging", [](const Value& v, Draft& d) { apply_logging(v, d.settings); }},
  {"registryLimits", apply_registry_limits},
  {"registryMirrors", apply_registry_mirrors},
  {"priorityRules", [](const Value& v, Draft& d) {
    d.settings.priority_rules = read_priority_rules(v); }},
  {"imagePolicy", [](const Value& v, Draft& d) { apply_image_policy(v, d.settings.image_policy); }},
  {"prePullImages", [](const Value& v, Draft& d) {
    d.settings.pre_pull_images = read_images(v);
    d.pre_pulls_place = v; }},
  {"prePullForAllPods", [](const Value& v, Draft& d) {
    d.settings.pre_pull_for_all_pods = v.boolean().value_or(defaults.pre_pull_for_all_pods); }},
  {"pinnedImages", [](const Value& v, Draft& d) { d.settings.pinned_images = read_patterns(v); }},
  {"outageFallbackImages", [](const Value& v, Draft& d) {
    d.settings.outage_fallback_images = read_patterns(v); }},
});

// In a KubeletConfiguration, these keys have the kubelet's narrower types.
constexpr auto kubelet_keys = std::to_array<Key>({
  {"containerRuntimeEndpoint", [](const Value& v, Draft& d) {
    d.runtime_socket = given(read_socket(v), v);
    d.runtime_socket_is_kubelets = true; }},
  {"imageServiceEndpoint", [](const Value& v, Draft& d) {
    d.kubelet_image_socket = given(read_socket(v), v); }},
  {"serializeImagePulls", [](const Value& v, Draft& d) {
    if (says_auto(v)) v.reject("the kubelet knows no auto; set it in a PulldConfiguration");
    d.serialize = given(read_serialize(v), v); }},
  {"maxParallelImagePulls", [](const Value& v, Draft& d) { apply_key(v.name(), v, d); }},
  {"registryPullQPS", [](const Value& v, Draft& d) {
    const auto qps = v.integer(0);
    d.settings.scheduling.rate.qps = qps ? *qps : defaults.scheduling.rate.qps; }},
  {"registryBurst", [](const Value& v, Draft& d) { apply_key(v.name(), v, d); }},
});
// clang-format on

const Key* find_key(std::span<const Key> keys, std::string_view name) {
  const auto key =
      std::find_if(keys.begin(), keys.end(), [name](const Key& k) { return k.name == name; });
  return key == keys.end() ? nullptr : &*key;
}

// The key in another letter case, or wrapped in what is no part of any key, such as hyphens,
// typographic quotes or a comment that JSON does not have.
bool is_misspelling_of(std::string_view typed, std::string_view key) {
  std::string letters = absl::AsciiStrToLower(std::string{typed});
  const std::string wanted = absl::AsciiStrToLower(std::string{key});
  const bool had_other_characters =
      std::erase_if(letters, [](char c) { return !absl::ascii_isalnum(c); }) > 0;
  return had_other_characters ? absl::StrContains(letters, wanted) : letters == wanted;
}

// The kubelet's other keys are ignored, unless the author seems to have meant one of pulld's.
void check_other_kubelet_key(const Value& entry) {
  for (const Key& key : kubelet_keys) {
    if (is_misspelling_of(entry.name(), key.name)) {
      entry.reject(fmt::format("the kubelet ignores this spelling; did you mean {}?", key.name));
      return;
    }
  }
  // The kubelet has a `logging` key of its own.
  if (entry.name() != "logging" && find_key(pulld_keys, entry.name()) != nullptr) {
    entry.reject("is no key of the kubelet; set it in a PulldConfiguration, such as a drop-in");
  }
}

void finish_pool(const Draft& draft, scheduler::Policy& policy) {
  const auto most = draft.max_parallel ? std::optional{draft.max_parallel->value} : std::nullopt;
  const bool several = most.value_or(1) > 1;
  const Serialize implied = several ? Serialize::no : Serialize::yes;
  const Serialize serialize = draft.serialize ? draft.serialize->value : implied;
  if (serialize == Serialize::yes && several) {
    draft.max_parallel->where.reject(
        fmt::format("cannot be above 1 while serializeImagePulls is true ({})",
                    draft.serialize->where.place()));
  }
  policy.adaptive = serialize == Serialize::automatic;
  policy.max_parallel = serialize == Serialize::yes ? 1 : most;
  if (policy.adaptive && !most) policy.max_parallel = default_adaptive_ceiling;
}

// The kubelet sends images to imageServiceEndpoint if it has one. When that is another proxy,
// pulld takes the kubelet's place in front of it; after the hand-over it is pulld itself.
void finish_runtime_socket(Draft& draft) {
  const std::string& own = draft.settings.listen_socket;
  const auto& images = draft.kubelet_image_socket;
  const bool other_proxy =
      images && images->value != own && !images->value.ends_with("/pulld.sock");
  if (other_proxy && (!draft.runtime_socket || draft.runtime_socket_is_kubelets)) {
    draft.runtime_socket = images;
  }
  if (!draft.runtime_socket) return;
  draft.settings.runtime_socket = draft.runtime_socket->value;
  if (draft.runtime_socket->value == own) {
    draft.runtime_socket->where.reject("is listenEndpoint too; pulld cannot be its own upstream");
  }
}

}  // namespace

void apply_key(std::string_view key, const Value& value, Draft& draft) {
  find_key(pulld_keys, key)->apply(value, draft);
}

void apply_pulld_document(const Value& document, Draft& draft) {
  std::vector<std::string_view> known{"apiVersion", "kind"};
  for (const Key& key : pulld_keys) known.push_back(key.name);
  const Fields fields{document, known};
  for (const Key& key : pulld_keys) {
    if (const auto value = fields[key.name]) key.apply(*value, draft);
  }
}

void apply_kubelet_document(const Value& document, Draft& draft) {
  raise_to_kubelets(draft.kubelets_reserve, document.node());
  std::map<std::string_view, Value> seen;
  for (const Value& entry : document.all_entries()) {
    const Key* key = find_key(kubelet_keys, entry.name());
    if (key == nullptr) {
      check_other_kubelet_key(entry);
    } else if (const auto [first, fresh] = seen.emplace(key->name, entry); fresh) {
      key->apply(entry, draft);
    } else {
      entry.reject_as_duplicate_of(first->second);
    }
  }
}

Settings finish(Draft draft) {
  finish_pool(draft, draft.settings.scheduling);
  finish_runtime_socket(draft);
  draft.settings.scheduling.reserve = draft.reserve.value_or(draft.kubelets_reserve);
  for (const auto& [registry, mirror] : draft.settings.registry_mirrors) {
    if (mirror.endpoints.empty()) draft.mirror_places.at(registry).reject("needs endpoints");
  }
  return std::move(draft.settings);
}

Problems refused_pre_pulls(const Draft& draft) {
  Problems refused;
  if (!draft.pre_pulls_place) return refused;
  for (const Value& entry : draft.pre_pulls_place->items()) {
    // A pre-pull has no namespace.
    const auto violation =
        check_policy(draft.settings, "", image::parse_reference(entry.node().text));
    if (violation && violation->enforced) refused.push_back(entry.problem(violation->message));
  }
  return refused;
}

}  // namespace pulld::config
