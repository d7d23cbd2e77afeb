#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pulld/base/tree.hpp"
#include "pulld/runtime_config/containerd.hpp"

// containerd's folder for one registry: a hosts.toml, or else certificates laid out as for Docker.
namespace pulld::setup {

struct RegistryHost {
  std::string address;                         // Empty for the registry itself.
  std::vector<std::string> ca;                 // Absolute, as are the paths in `options`.
  std::map<std::string, std::string> options;  // The other keys, with their values as TOML.
  std::map<std::string, std::string> headers;  // Likewise.
};

// In the order in which containerd tries them.
struct RegistryHosts {
  std::vector<RegistryHost> mirrors;
  RegistryHost server;
};

// Whether someone other than setup has a file in this folder, or in one inside it.
bool has_others_files(const Tree& node, const std::string& folder);

// The folder that containerd uses for this registry: the registry's own, or else `_default`.
std::optional<std::string> find_hosts_folder(const Tree& node,
                                             const runtime_config::ContainerdConfig& config,
                                             const std::string& registry);

// Throws std::runtime_error if the folder's hosts.toml does not parse.
RegistryHosts read_hosts_folder(const Tree& node, const std::string& folder,
                                const runtime_config::Version& version);

// Whether pulls could go elsewhere, or fail, once containerd looks in this folder of folders.
bool would_change_pulls(const Tree& node, const std::string& config_path,
                        const runtime_config::Version& version);

std::string hosts_toml(const RegistryHosts& hosts);

// For showing a file of hosts_toml(), as a header can hold a password.
Content without_header_values(const Content& text);

std::string toml_array(const std::vector<std::string>& texts);

}  // namespace pulld::setup
