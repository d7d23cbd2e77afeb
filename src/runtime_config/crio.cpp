#include "pulld/runtime_config/crio.hpp"

#include <absl/strings/match.h>

#include "pulld/runtime_config/toml.hpp"

namespace pulld::runtime_config {
namespace {

CrioConfig config_of(const toml::table& table) {
  const auto image = table["crio"]["image"];
  CrioConfig config{.progress_timeout = image["pull_progress_timeout"].value_or(std::string{})};
  const auto set_unless_empty = [&image](const char* key, std::string& setting) {
    if (auto value = image[key].value_or(std::string{}); !value.empty()) setting = std::move(value);
  };
  set_unless_empty("big_files_temporary_dir", config.temporary_dir);
  set_unless_empty("namespaced_auth_dir", config.auth_dir);
  set_unless_empty("signature_policy_dir", config.policy_dir);
  return config;
}

// In the order in which they override one another. The last holds the aliases that podman records.
std::vector<std::string> registries_files(const Tree& node) {
  const std::string system = "/etc/containers/registries.conf";
  const std::string roots = "/root/.config/containers/registries.conf";
  const bool has_own = node.exists(roots);
  std::vector<std::string> paths{has_own ? roots : system};
  for (const std::string& file : {system, roots}) {
    if (has_own && file == system) continue;
    for (const std::string& path : node.list(file + ".d")) {
      if (path.ends_with(".conf") && !node.is_directory(path)) paths.push_back(path);
    }
  }
  paths.emplace_back("/var/cache/containers/short-name-aliases.conf");
  return paths;
}

}  // namespace

CrioConfig parse_crio(const std::string& text) {
  return config_of(parse_toml(text, "/config"));
}

CrioConfig read_crio(const Tree& node) {
  toml::table config = read_toml(node, "/etc/crio/crio.conf");
  for (const std::string& path : node.list("/etc/crio/crio.conf.d")) {
    if (!node.is_directory(path)) merge(config, read_toml(node, path));
  }
  return config_of(config);
}

bool pulls_partial_images(const Tree& node) {
  const std::string own = "/etc/containers/storage.conf";
  const toml::table config =
      read_toml(node, node.exists(own) ? own : "/usr/share/containers/storage.conf");
  const auto value = config["storage"]["options"]["pull_options"]["enable_partial_images"];
  return absl::EqualsIgnoreCase(value.value_or(std::string{}), "true");
}

ShortNames::ShortNames(const Tree& node) {
  for (const std::string& path : registries_files(node)) {
    const toml::table file = read_toml(node, path);
    const toml::array* search = file["unqualified-search-registries"].as_array();
    // That is the file's first format.
    if (search == nullptr) search = file["registries"]["search"]["registries"].as_array();
    if (search != nullptr) {
      search_registries_.clear();
      for (const auto& registry : *search) {
        std::string host = registry.value_or("");
        while (host.ends_with('/')) host.pop_back();
        search_registries_.push_back(std::move(host));
      }
    }
    if (const toml::table* aliases = file["aliases"].as_table()) {
      for (const auto& [name, value] : *aliases) aliases_[std::string{name}] = value.value_or("");
    }
  }
}

std::vector<image::Reference> ShortNames::resolve(std::string_view name) const {
  const std::string_view repository = name.substr(0, name.find_first_of(":@"));
  std::vector<std::string> names;
  if (const auto alias = aliases_.find(repository);
      alias != aliases_.end() && !alias->second.empty()) {
    names.push_back(alias->second + std::string{name.substr(repository.size())});
  } else {
    for (const std::string& host : search_registries_) names.push_back(host + '/' += name);
  }
  std::vector<image::Reference> references;
  for (const std::string& each : names) {
    if (auto reference = image::parse_reference(each)) references.push_back(std::move(*reference));
  }
  return references;
}

}  // namespace pulld::runtime_config
