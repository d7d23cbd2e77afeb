#include "provider_config.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "../document.hpp"
#include "pulld/config/duration.hpp"

namespace pulld::watch {
namespace {

namespace fs = std::filesystem;

Result<ProviderConfig> read_provider(const Node& node, const std::string& bin_dir) {
  ProviderConfig provider{.name = text_at(node, "name"),
                          .api_version = text_at(node, "apiVersion"),
                          .match_images = texts_at(node, "matchImages")};
  if (provider.name.find_first_not_of('.') == std::string::npos ||
      provider.name.find('/') != std::string::npos) {
    return Failure{"its name is not that of a file"};
  }
  if (!provider.api_version.starts_with("credentialprovider.kubelet.k8s.io/")) {
    return Failure{"its apiVersion is not one of credentialprovider.kubelet.k8s.io"};
  }
  const auto duration = config::parse_duration(node.text_of("defaultCacheDuration"));
  if (!duration) return Failure{"its defaultCacheDuration is not a duration"};
  provider.default_cache_duration = *duration;

  provider.command.program = fs::path{bin_dir.empty() ? "." : bin_dir} / provider.name;
  provider.command.arguments = texts_at(node, "args");
  for (const Node& variable : child(node, "env").items) {
    provider.command.environment[text_at(variable, "name")] = variable.text_of("value");
  }
  const Node& tokens = child(node, "tokenAttributes");
  provider.takes_tokens = tokens.kind != Node::Kind::null;
  provider.requires_service_account = is_true(tokens, "requireServiceAccount");
  return provider;
}

Result<std::set<fs::path>> list_files(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return std::set<fs::path>{path};
  std::set<fs::path> files;
  for (fs::directory_iterator entry{path, error}; !error && entry != fs::directory_iterator{};
       entry.increment(error)) {
    const fs::path extension = entry->path().extension();
    std::error_code ignored;
    if ((extension == ".json" || extension == ".yaml" || extension == ".yml") &&
        !entry->is_directory(ignored)) {
      files.insert(entry->path());
    }
  }
  if (error) return Failure{fmt::format("cannot read {}: {}", path, error.message())};
  return files;
}

}  // namespace

Result<ProviderConfigs> parse_provider_config(std::string_view text, const std::string& file,
                                              const std::string& bin_dir) {
  const Result<Node> root = parse_yaml(text, file);
  if (!root) return root.failure();
  if (root->text_of("kind") != "CredentialProviderConfig") {
    return Failure{file + " is no CredentialProviderConfig"};
  }
  ProviderConfigs providers;
  for (const Node& node : child(*root, "providers").items) {
    Result<ProviderConfig> provider = read_provider(node, bin_dir);
    if (!provider) {
      return Failure{
          fmt::format("{}:{}: a provider is not valid: {}", file, node.line, provider.problem())};
    }
    providers.push_back(std::move(*provider));
  }
  return providers;
}

Result<ProviderConfigs> load_provider_configs(const std::string& path, const std::string& bin_dir) {
  const auto files = list_files(path);
  if (!files) return files.failure();
  ProviderConfigs all;
  for (const fs::path& file : *files) {
    const Result<std::string> text = read_config_file(file);
    if (!text) return text.failure();
    const Result<ProviderConfigs> providers = parse_provider_config(*text, file, bin_dir);
    if (!providers) return providers.failure();
    all.insert(all.end(), providers->begin(), providers->end());
  }
  return all;
}

}  // namespace pulld::watch
