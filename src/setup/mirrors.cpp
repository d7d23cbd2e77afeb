// registryMirrors, as containerd's hosts.toml files or a drop-in of CRI-O's registries.conf.

#include <fmt/core.h>

#include <algorithm>
#include <sstream>
#include <stdexcept>

#include "containerd_edits.hpp"
#include "edits.hpp"
#include "plan.hpp"

namespace pulld::setup {
namespace {

using config::RegistryMirror;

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

void note_left_alone(Plan& plan, const std::string& origin, const std::string& path) {
  plan.notes.push_back(fmt::format(
      "The mirror of {} is not set up: {} is someone else's, and was left alone.", origin, path));
}

std::string hosts_toml(const RegistryMirror& mirror) {
  std::string server;
  std::string hosts;
  for (const std::string& url : mirror.endpoints) {
    const Endpoint endpoint = split_endpoint(url);
    const std::string address =
        toml_quote(endpoint.scheme + "://" + endpoint.host +
                   (endpoint.prefix.empty() ? "" : "/v2" + endpoint.prefix));
    std::string options = "capabilities = [\"pull\", \"resolve\"]\n";
    if (!endpoint.prefix.empty()) options += "override_path = true\n";
    if (!mirror.ca_file.empty()) options += "ca = " + toml_quote(mirror.ca_file) + '\n';
    // containerd ends with `server`, which is the origin unless it is named.
    if (!mirror.fall_back_to_origin && &url == &mirror.endpoints.back()) {
      server = fmt::format("server = {}\n{}", address, options);
    } else {
      hosts += fmt::format("\n[host.{}]\n{}", address, options);
    }
  }
  // containerd 1.x ignores a file that has no host table.
  return std::string{own_header} + server + (hosts.empty() ? "\n[host]\n" : hosts);
}

// Anything in a registry's folder counts: a hosts.toml beside certificates would hide them.
std::optional<std::string> others_hosts_file(const Tree& node, const std::string& folders,
                                             const std::string& origin) {
  std::string portable = origin;  // containerd also looks for "host_5000_".
  if (const std::size_t colon = origin.rfind(':'); colon != std::string::npos) {
    portable.replace(colon, 1, "_") += '_';
  }
  std::istringstream list{folders};
  for (std::string folder; std::getline(list, folder, ':');) {
    for (const std::string& name : {origin, portable}) {
      for (const std::string& path : node.list(fmt::format("{}/{}", folder, name))) {
        if (node.is_directory(path) || !is_own(node.read(path))) return path;
      }
    }
  }
  return std::nullopt;
}

void plan_containerd(Plan& plan, const Runtime& runtime, const config::Settings& settings) {
  if (runtime.has_inline_registries) {
    plan.notes.push_back(fmt::format(
        "No mirror is set up: containerd refuses hosts.toml files beside the registry.mirrors or "
        "registry.configs.*.tls tables of {}. Move those to hosts.toml files first.",
        runtime.layout.config));
    return;
  }
  const std::string folders =
      runtime.hosts_dirs.empty() ? "/etc/containerd/certs.d" : runtime.hosts_dirs;
  const std::string folder = folders.substr(0, folders.find(':'));
  // The transfer service takes a list of folders for the name of one, and so finds nothing.
  if (runtime.hosts_dirs.empty() ||
      (runtime.containerd.uses_transfer_service() && folder != folders)) {
    const runtime_config::ContainerdFiles files{plan.node, runtime.layout.config};
    set_in_containerd(
        plan, runtime,
        {{"plugins", files.images_plugin(), "registry"}, "config_path", toml_quote(folder)});
  }
  for (const auto& [origin, mirror] : settings.registry_mirrors) {
    if (const auto other = others_hosts_file(plan.node, folders, origin)) {
      note_left_alone(plan, origin, *other);
      continue;
    }
    // With a CA that it cannot read, containerd fails every pull from the registry.
    if (!mirror.ca_file.empty()) read_ca(plan.node, origin, mirror);
    plan.write(Reader::mirrors, fmt::format("{}/{}/hosts.toml", folder, origin),
               hosts_toml(mirror));
  }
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
      note_left_alone(plan, origin, *other);
      continue;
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
  if (registries.empty()) return;
  plan.write(Reader::runtime, "/etc/containers/registries.conf.d/50-pulld-mirrors.conf",
             std::string{own_header} + registries);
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
      plan.notes.emplace_back("No mirror is set up: the runtime is neither containerd nor CRI-O.");
  }
}

}  // namespace pulld::setup
