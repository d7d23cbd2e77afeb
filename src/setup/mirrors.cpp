#include "mirrors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "containerd_edits.hpp"
#include "edits.hpp"
#include "hosts_file.hpp"
#include "pulld/runtime_config/toml.hpp"

namespace pulld::setup {
namespace {

using config::RegistryMirror;
using runtime_config::ContainerdConfig;
using Words = std::vector<std::string>;

constexpr const char* usual_folder = "/etc/containerd/certs.d";
constexpr const char* own_folder = "/etc/containerd/pulld-certs.d";

struct Endpoint {
  std::string scheme;
  std::string host;
  std::string prefix;  // Of repository names: "" or "/name".
};

Endpoint split_endpoint(const std::string& url) {
  const std::size_t host = url.find("://") + 3;
  const std::size_t path = std::min(url.find('/', host), url.size());
  std::string prefix = url.substr(path);
  if (prefix == "/v2" || prefix.starts_with("/v2/")) prefix.erase(0, 3);
  return {url.substr(0, host - 3), url.substr(host, path - host), prefix};
}

std::string read_ca(const Tree& node, const std::string& origin, const RegistryMirror& mirror) {
  Content text = node.read(mirror.ca_file);
  if (!text) {
    throw std::runtime_error(
        fmt::format("the CA file {} of {}'s mirror does not exist", mirror.ca_file, origin));
  }
  return std::move(*text);
}

[[noreturn]] void refuse(const std::string& origin, const std::string& why) {
  throw std::runtime_error(fmt::format("cannot set up the mirror of {}: {}", origin, why));
}

[[noreturn]] void refuse_as_taken(const std::string& origin, const std::string& path) {
  refuse(origin, fmt::format("{} configures that registry already. Add the mirror there and take "
                             "it out of registryMirrors, or remove what that file says of it",
                             path));
}

std::string containerd_address(const std::string& url) {
  const Endpoint endpoint = split_endpoint(url);
  return endpoint.scheme + "://" + endpoint.host +
         (endpoint.prefix.empty() ? "" : "/v2" + endpoint.prefix);
}

bool is_same_address(const std::string& one, const std::string& other) {
  const auto bare = [](std::string address) {
    if (!address.starts_with("http")) address.insert(0, "https://");
    while (address.ends_with('/')) address.pop_back();
    return address.ends_with("/v2") ? address.substr(0, address.size() - 3) : address;
  };
  return bare(one) == bare(other);
}

// Whether someone else's list of addresses begins with the mirror, which then is in force.
bool begins_with(const Words& addresses, const RegistryMirror& mirror) {
  return mirror.fall_back_to_origin && addresses.size() >= mirror.endpoints.size() &&
         std::equal(mirror.endpoints.begin(), mirror.endpoints.end(), addresses.begin(),
                    [](const std::string& url, const std::string& address) {
                      return is_same_address(containerd_address(url), address);
                    });
}

void set_or_refuse(Plan& plan, const Runtime& runtime, Words table, std::string key,
                   std::string value) {
  const ContainerdSetting setting{ContainerdSetting::Plugin::images, std::move(table),
                                  std::move(key), std::move(value)};
  if (const auto by_hand = set_in_containerd(plan, runtime, setting)) {
    throw std::runtime_error("cannot set up mirrors: " + *by_hand);
  }
}

std::string file_with_inline_registries(const Tree& node, const Runtime& runtime) {
  const Words paths = runtime.program.files(node).paths;
  const auto found = std::find_if(paths.rbegin(), paths.rend(), [&](const std::string& path) {
    const toml::table file = runtime_config::read_toml(node, path);
    return std::ranges::any_of(
        std::array{runtime_config::cri_images_plugin, runtime_config::cri_plugin,
                   runtime_config::short_cri_plugin},
        [&](const char* plugin) {
          const auto registry = file["plugins"][plugin]["registry"];
          return registry["mirrors"] || registry["configs"];
        });
  });
  return found == paths.rend() ? paths.front() : *found;
}

// containerd takes no hosts.toml beside the older registry tables, so the mirror joins those.
void plan_inline_mirror(Plan& plan, const Runtime& runtime, const ContainerdSettings& stock,
                        const std::string& origin, const RegistryMirror& mirror) {
  const auto& existing = stock.config.inline_mirrors;
  const std::string file = file_with_inline_registries(plan.node, runtime);
  if (const auto theirs = existing.find(origin); theirs != existing.end()) {
    if (begins_with(theirs->second, mirror)) return;
    refuse_as_taken(origin, file);
  }
  const bool lacks_ca =
      !mirror.ca_file.empty() && (stock.config.version[0] >= 2 || runtime.version_is_guessed);
  if (lacks_ca || !mirror.fall_back_to_origin) {
    refuse(origin, fmt::format("{} needs a hosts.toml, which containerd does not take beside the "
                               "registry.mirrors or registry.configs.*.tls tables of {}. Move "
                               "those to hosts.toml files first",
                               lacks_ca ? "caFile" : "fallBackToOrigin: false", file));
  }
  Words addresses;
  for (const std::string& url : mirror.endpoints) {
    addresses.push_back(containerd_address(url));
    if (mirror.ca_file.empty()) continue;
    const std::string host = split_endpoint(url).host;
    const auto values = runtime.program.settings(plan.node).front().values;
    const auto ca = values.find(
        {"plugins", stock.config.images_plugin(), "registry", "configs", host, "tls", "ca_file"});
    if (ca == values.end() || ca->second == canonical_toml("''")) {
      set_or_refuse(plan, runtime, {"registry", "configs", host, "tls"}, "ca_file",
                    toml_quote(mirror.ca_file));
    } else if (ca->second != canonical_toml(toml_quote(mirror.ca_file))) {
      refuse(origin, fmt::format("{} names another ca_file for {}", file, host));
    }
  }
  // A registry's own entry hides the one for all registries.
  if (const auto all = existing.find("*"); all != existing.end()) {
    addresses.insert(addresses.end(), all->second.begin(), all->second.end());
  }
  set_or_refuse(plan, runtime, {"registry", "mirrors", origin}, "endpoint", toml_array(addresses));
}

std::string first_folder(const std::string& config_path) {
  return config_path.substr(0, config_path.find(':'));
}

// For a containerd that looks in no folder yet. Files that it has never read must stay unread.
std::string choose_new_folder(Plan& plan, const Runtime& runtime) {
  const ContainerdConfig& stock = runtime.containerd;
  // Others may have come to rely on the folder that an earlier run chose.
  const std::string in_force =
      runtime.program.settings(as_on_disk(plan.node)).front().config.config_path;
  if (in_force != stock.config_path && !in_force.empty()) return first_folder(in_force);
  std::string folder = stock.config_path.empty() ? usual_folder : first_folder(stock.config_path);
  if (!would_change_pulls(plan.node, folder, stock.version)) return folder;
  plan.notes.push_back(
      fmt::format("containerd does not read {0} today, and the files there would change other "
                  "pulls, so the mirrors go into {1}. To use both, set config_path to {0} alone, "
                  "and run setup again.",
                  folder, own_folder));
  return own_folder;
}

// Has containerd look first in the same folder, whichever version it is.
void plan_config_path(Plan& plan, const Runtime& runtime,
                      const std::vector<ContainerdSettings>& stock) {
  const auto reading = std::ranges::find_if(
      stock, [](const ContainerdSettings& one) { return !one.config.hosts_folders().empty(); });
  const std::string folder = reading == stock.end() ? choose_new_folder(plan, runtime)
                                                    : reading->config.hosts_folders().front();
  if (std::ranges::all_of(stock, [&](const ContainerdSettings& one) {
        const Words folders = one.config.hosts_folders();
        return !folders.empty() && folders.front() == folder;
      })) {
    return;
  }
  // This matters only if the version is unknown, and the versions disagree.
  for (const ContainerdSettings& one : stock) {
    for (const std::string& other : one.config.hosts_folders()) {
      if (other == folder || !has_others_files(plan.node, other)) continue;
      throw std::runtime_error(
          fmt::format("cannot set up mirrors: a config_path of {} would hide {}{}", folder, other,
                      version_caveat(runtime, one.config)));
    }
  }
  set_or_refuse(plan, runtime, {"registry"}, "config_path", toml_quote(folder));
}

// The mirror's endpoints come first, and then every host that the registry had.
RegistryHosts with_mirror(RegistryHosts old, const RegistryMirror& mirror) {
  RegistryHosts hosts{.server = std::move(old.server)};
  for (const std::string& url : mirror.endpoints) {
    RegistryHost host;
    const std::string address = containerd_address(url);
    const auto is_this = [&](const RegistryHost& one) {
      return is_same_address(one.address, address);
    };
    if (std::ranges::any_of(hosts.mirrors, is_this)) continue;
    if (const auto known = std::ranges::find_if(old.mirrors, is_this); known != old.mirrors.end()) {
      host = std::move(*known);
      old.mirrors.erase(known);
    } else if (is_this(hosts.server)) {
      host = hosts.server;
    }
    host.address = address;
    host.options["capabilities"] = toml_array({"pull", "resolve"});
    host.options.erase("override_path");
    if (!split_endpoint(url).prefix.empty()) host.options["override_path"] = "true";
    if (!mirror.ca_file.empty()) host.ca.push_back(mirror.ca_file);
    hosts.mirrors.push_back(std::move(host));
  }
  hosts.mirrors.insert(hosts.mirrors.end(), old.mirrors.begin(), old.mirrors.end());
  // containerd ends with `server`, which is the origin unless it is named.
  if (!mirror.fall_back_to_origin && hosts.server.address.empty()) {
    hosts.server = std::move(hosts.mirrors.back());
    hosts.mirrors.pop_back();
  }
  return hosts;
}

// The new file hides the folder that containerd used for the registry, and so repeats it.
void plan_hosts_file(Plan& plan, const ContainerdConfig& config, const std::string& origin,
                     const RegistryMirror& mirror) {
  const std::string root = config.hosts_folders().front();
  std::string path = fmt::format("{}/{}/hosts.toml", root, origin);
  std::string text{own_header};
  RegistryHosts old;
  if (const auto source = find_hosts_folder(plan.node, config, origin)) {
    old = read_hosts_folder(plan.node, *source, config.version);
    const std::string file = *source + "/hosts.toml";
    if (name_of(*source) != "_default") {
      if (const Content theirs = plan.node.read(file); theirs && !is_own(theirs)) {
        Words addresses;
        for (const RegistryHost& host : old.mirrors) addresses.push_back(host.address);
        if (begins_with(addresses, mirror)) return;
        refuse_as_taken(origin, file);
      }
      // With setup's file in it, the next run would take the folder for its own.
      if (!has_others_files(plan.node, *source) && plan.node.is_directory(root + "/_default")) {
        refuse(origin, fmt::format("the empty folder {} keeps _default from that registry. Remove "
                                   "it, or write the mirror's hosts.toml there yourself",
                                   *source));
      }
      if (plan.node.resolve(parent_of(*source)) == plan.node.resolve(root)) path = file;
    }
    if (has_others_files(plan.node, *source)) {
      text += fmt::format("# It repeats what it hides in {}.\n", toml_quote(*source));
      plan.notes.push_back(fmt::format(
          "{} repeats what it hides in {}. Run setup again when you change that folder.", path,
          *source));
    }
  }
  plan.write(Reader::mirrors, path, text + hosts_toml(with_mirror(std::move(old), mirror)));
}

void plan_containerd(Plan& plan, const Runtime& runtime, const config::Settings& settings) {
  require_certainty(runtime, "set up mirrors");
  for (const auto& [origin, mirror] : settings.registry_mirrors) {
    // With a CA that it cannot read, containerd fails every pull from the registry.
    if (mirror.ca_file.empty()) continue;
    if (read_ca(plan.node, origin, mirror).find("-----BEGIN CERTIFICATE-----") ==
        std::string::npos) {
      refuse(origin, mirror.ca_file + " holds no certificate in PEM format");
    }
  }
  const auto stock = runtime.program.settings(plan.node);
  if (runtime.containerd.has_inline_registries) {
    for (const auto& [origin, mirror] : settings.registry_mirrors) {
      plan_inline_mirror(plan, runtime, stock.front(), origin, mirror);
    }
    return;
  }
  const ContainerdLayout& layout = runtime.program.layout();
  ContainerdConfig config = runtime.containerd;
  if (!layout.default_hosts_dir.empty() && !plan.node.exists(layout.config)) {
    config.config_path = layout.default_hosts_dir;
  } else {
    plan_config_path(plan, runtime, stock);
    config = runtime.program.settings(plan.node).front().config;
  }
  for (const auto& [origin, mirror] : settings.registry_mirrors) {
    plan_hosts_file(plan, config, origin, mirror);
  }
}

// The file, other than setup's own, that has a [[registry]] table for this host.
std::optional<std::string> crio_file_for_registry(const Tree& node, const std::string& host) {
  std::vector<std::string> paths = node.list("/etc/containers/registries.conf.d");
  paths.emplace_back("/etc/containers/registries.conf");
  for (const std::string& path : paths) {
    if (!path.ends_with(".conf") || is_own(node.read(path))) continue;
    const toml::table file = runtime_config::read_toml(node, path);
    const toml::array* registries = file["registry"].as_array();
    for (std::size_t index = 0; registries != nullptr && index < registries->size(); ++index) {
      const auto registry = file["registry"][index];
      if (registry["prefix"].value_or(registry["location"].value_or(std::string{})) == host) {
        return path;
      }
    }
  }
  return std::nullopt;
}

std::string crio_location(const std::string& url) {
  const Endpoint endpoint = split_endpoint(url);
  return fmt::format("location = {}\n{}", toml_quote(endpoint.host + endpoint.prefix),
                     endpoint.scheme == "http" ? "insecure = true\n" : "");
}

std::string crio_registry(const std::string& origin, const RegistryMirror& mirror) {
  std::string text = fmt::format("\n[[registry]]\nprefix = {}\n", toml_quote(origin));
  text += crio_location(mirror.fall_back_to_origin ? "https://" + origin : mirror.endpoints.back());
  for (const std::string& url : mirror.endpoints) {
    if (!mirror.fall_back_to_origin && &url == &mirror.endpoints.back()) break;
    text += "\n[[registry.mirror]]\n" + crio_location(url);
  }
  return text;
}

void plan_crio(Plan& plan, const config::Settings& settings) {
  std::string registries;
  for (const auto& [origin, mirror] : settings.registry_mirrors) {
    // One [[registry]] replaces another for the same prefix, and so would lift a block.
    if (const auto other = crio_file_for_registry(plan.node, origin)) {
      refuse_as_taken(origin, *other);
    }
    registries += crio_registry(origin, mirror);
    if (mirror.ca_file.empty()) continue;
    for (const std::string& url : mirror.endpoints) {
      plan.write(
          Reader::mirrors,
          fmt::format("/etc/containers/certs.d/{}/pulld-{}.crt", split_endpoint(url).host, origin),
          std::string{own_header} + read_ca(plan.node, origin, mirror));
    }
  }
  plan.write(Reader::runtime, crio_mirrors_file, std::string{own_header} + registries);
}

}  // namespace

void plan_mirrors(Plan& plan, const Runtime& runtime, const config::Settings& settings) {
  if (settings.registry_mirrors.empty()) return;
  switch (runtime.kind) {
    case Runtime::Kind::containerd:
      return plan_containerd(plan, runtime, settings);
    case Runtime::Kind::crio:
      return plan_crio(plan, settings);
    case Runtime::Kind::other:
      throw std::runtime_error(
          "cannot set up registryMirrors: the runtime is neither containerd nor CRI-O");
  }
}

std::vector<Change> outdated_hosts_files(const Journal& journal, const Environment& environment) {
  if (!journal.has_file_for(Reader::mirrors)) return {};
  Plan plan{.node = journal.stock()};
  const Runtime runtime =
      read_runtime(plan.node, find_layout(plan.node, journal.choices.flavour), environment);
  if (runtime.kind != Runtime::Kind::containerd) return {};
  plan_mirrors(plan, runtime, read_pulld_config(plan.node));
  const auto config_path = [&runtime](const Tree& node) {
    return runtime.program.settings(node).front().config.config_path;
  };
  if (config_path(plan.node) != config_path(as_on_disk(plan.node))) return {};
  std::vector<Change> changes = journal.changes_to(plan.files);
  std::erase_if(changes, [](const Change& change) {
    return change.reader != Reader::mirrors || !change.before || !change.after;
  });
  return changes;
}

}  // namespace pulld::setup
