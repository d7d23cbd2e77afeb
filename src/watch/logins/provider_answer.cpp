#include "provider_answer.hpp"

#include <algorithm>

#include "../document.hpp"
#include "pulld/config/duration.hpp"

namespace pulld::watch {

Result<ProviderAnswer> parse_provider_answer(std::string_view output,
                                             const ProviderConfig& config) {
  const Json json = parse_json(output);
  if (!json.problem.empty()) return Failure{json.problem};
  const Node& root = json.root;
  if (root.text_of("kind") != "CredentialProviderResponse" ||
      root.text_of("apiVersion") != config.api_version) {
    return Failure{"it is no CredentialProviderResponse of " + config.api_version};
  }
  ProviderAnswer answer{.cache_duration = config.default_cache_duration};
  if (const std::string_view scope = root.text_of("cacheKeyType"); scope == "Registry") {
    answer.scope = CacheScope::registry;
  } else if (scope == "Global") {
    answer.scope = CacheScope::global;
  } else if (scope != "Image") {
    return Failure{"its cacheKeyType is not Image, Registry or Global"};
  }
  if (const std::string_view text = root.text_of("cacheDuration"); !text.empty()) {
    const auto duration = config::parse_duration(text);
    if (!duration) return Failure{"its cacheDuration is not a duration"};
    answer.cache_duration = *duration;
  }
  for (const auto& [key, line, login] : child(root, "auth").entries) {
    // The kubelet would give such a plugin the pod's token, and might get less than this for it.
    answer.logins.push_back({key, text_at(login, "username"), text_at(login, "password"),
                             /*for_any_pod=*/!config.takes_tokens});
  }
  return answer;
}

std::string cache_key(CacheScope scope, const std::string& repository) {
  if (scope == CacheScope::global) return {};
  return scope == CacheScope::image ? repository : repository.substr(0, repository.find('/'));
}

void AnswerCache::put(Instant now, const std::string& repository, const ProviderAnswer& answer) {
  if (answer.cache_duration <= Duration::zero()) return;
  std::erase_if(entries_, [now](const auto& entry) { return entry.second.expiry <= now; });
  if (entries_.size() == limits::cached_plugin_answers) {
    entries_.erase(std::ranges::min_element(entries_, {},
                                            [](const auto& entry) { return entry.second.expiry; }));
  }
  // The sum must not overflow.
  const Duration lifetime = from_seconds(to_seconds(answer.cache_duration));
  entries_[cache_key(answer.scope, repository)] = {answer.logins, now + lifetime};
}

const Keyring* AnswerCache::find(Instant now, const std::string& repository) const {
  for (const CacheScope scope : {CacheScope::image, CacheScope::registry, CacheScope::global}) {
    const auto entry = entries_.find(cache_key(scope, repository));
    if (entry != entries_.end() && now < entry->second.expiry) return &entry->second.logins;
  }
  return nullptr;
}

}  // namespace pulld::watch
