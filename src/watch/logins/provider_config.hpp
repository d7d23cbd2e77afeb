#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "../plugin.hpp"
#include "../result.hpp"

// The kubelet's CredentialProviderConfig.
namespace pulld::watch {

struct ProviderConfig {
  std::string name;
  std::string api_version;
  std::vector<std::string> match_images;
  Duration default_cache_duration{};
  PluginCommand command;
  bool takes_tokens = false;  // It has tokenAttributes.
  bool requires_service_account = false;

  bool operator==(const ProviderConfig&) const = default;
};

using ProviderConfigs = std::vector<ProviderConfig>;

Result<ProviderConfigs> parse_provider_config(std::string_view text, const std::string& file,
                                              const std::string& bin_dir);

// Of a folder it reads *.json, *.yaml and *.yml, in the order of their names.
Result<ProviderConfigs> load_provider_configs(const std::string& path, const std::string& bin_dir);

}  // namespace pulld::watch
