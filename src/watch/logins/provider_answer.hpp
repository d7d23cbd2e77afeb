#pragma once

#include <map>
#include <string>
#include <string_view>

#include "keyring.hpp"
#include "provider_config.hpp"

namespace pulld::watch {

// The cacheKeyType: which other images an answer is good for.
enum class CacheScope { image, registry, global };

// A CredentialProviderResponse.
struct ProviderAnswer {
  Keyring logins;
  CacheScope scope = CacheScope::image;
  Duration cache_duration{};
};

Result<ProviderAnswer> parse_provider_answer(std::string_view output, const ProviderConfig& config);

// Two repositories share an answer of that scope if their keys are equal.
std::string cache_key(CacheScope scope, const std::string& repository);

class AnswerCache {
 public:
  void put(Instant now, const std::string& repository, const ProviderAnswer& answer);
  const Keyring* find(Instant now, const std::string& repository) const;

 private:
  struct Entry {
    Keyring logins;
    Instant expiry;
  };
  std::map<std::string, Entry> entries_;
};

}  // namespace pulld::watch
