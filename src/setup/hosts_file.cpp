#include "hosts_file.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>
#include <sstream>
#include <stdexcept>

#include "edits.hpp"
#include "pulld/runtime_config/toml.hpp"

namespace pulld::setup {
namespace {

using runtime_config::Version;
using Words = std::vector<std::string>;

std::string absolute(const std::string& folder, const std::string& path) {
  return std::filesystem::path{folder} / path;
}

// On one line. With a folder, each string is a path from there.
std::string toml_of(const toml::node& value, const std::string& folder = {}) {
  if (const auto text = value.value_exact<std::string>()) {
    return toml_quote(absolute(folder, *text));
  }
  std::ostringstream text;
  if (const toml::array* items = value.as_array()) {
    for (const toml::node& item : *items) {
      text << (&item == &items->front() ? "" : ", ") << toml_of(item, folder);
    }
    return '[' + text.str() + ']';
  }
  text << toml::toml_formatter{value};
  return text.str();
}

RegistryHost read_host(std::string address, const toml::table& table, const std::string& folder) {
  RegistryHost host{.address = std::move(address)};
  for (const auto& [key, value] : table) {
    if (key == "host" || key == "server") continue;
    if (key == "ca" && value.is_array()) {
      for (const auto& path : *value.as_array()) {
        host.ca.push_back(absolute(folder, path.value_or("")));
      }
    } else if (key == "ca") {
      host.ca.push_back(absolute(folder, value.value_or("")));
    } else if (key == "header" && value.is_table()) {
      for (const auto& [name, text] : *value.as_table()) {
        host.headers[std::string{name.str()}] = toml_of(text);
      }
    } else if (value.is_table() || value.is_array_of_tables()) {
      throw std::runtime_error(
          fmt::format("{}/hosts.toml has a table that setup does not know: {}", folder, key.str()));
    } else {
      host.options[std::string{key.str()}] = toml_of(value, key == "client" ? folder : "");
    }
  }
  return host;
}

RegistryHost read_certificates(const Tree& node, const std::string& folder) {
  RegistryHost host;
  std::string clients;
  for (const std::string& path : node.list(folder)) {
    if (node.is_directory(path)) continue;
    if (path.ends_with(".crt")) host.ca.push_back(path);
    if (!path.ends_with(".cert")) continue;
    const std::string key = std::filesystem::path{path}.replace_extension(".key");
    // Without a file for the key, the certificate's own holds it.
    clients += (clients.empty() ? "" : ", ") + toml_array({path, node.exists(key) ? key : path});
  }
  if (!clients.empty()) host.options["client"] = '[' + clients + ']';
  return host;
}

std::string lines_of(const RegistryHost& host, const std::string& header_table) {
  std::string text;
  for (const auto& [key, value] : host.options) {
    text += fmt::format("{} = {}\n", RE2::FullMatch(key, R"(\w+)") ? key : toml_quote(key), value);
  }
  if (!host.ca.empty()) {
    text += "ca = " + (host.ca.size() == 1 ? toml_quote(host.ca[0]) : toml_array(host.ca)) + '\n';
  }
  if (!host.headers.empty()) text += '[' + header_table + "]\n";
  for (const auto& [name, value] : host.headers) text += toml_quote(name) + " = " + value + '\n';
  return text;
}

// containerd reaches a registry over HTTPS, or over HTTP if it is on this machine.
bool is_usual_address(const std::string& address, const std::string& registry) {
  const bool is_local = RE2::FullMatch(registry, R"((localhost|127\.[\d.]+|\[::1\])(:\d+)?)");
  return address.empty() || address == "https://" + registry ||
         (is_local && address == "http://" + registry) ||
         (registry == "docker.io" && address == "https://registry-1.docker.io");
}

}  // namespace

std::string toml_array(const Words& texts) {
  std::string items;
  for (const std::string& text : texts) items += (items.empty() ? "" : ", ") + toml_quote(text);
  return '[' + items + ']';
}

bool has_others_files(const Tree& node, const std::string& folder) {
  return std::ranges::any_of(node.walk(folder), [&](const std::string& path) {
    return name_of(path) != "hosts.toml" || !is_own(node.read(path));
  });
}

std::optional<std::string> find_hosts_folder(const Tree& node,
                                             const runtime_config::ContainerdConfig& config,
                                             const std::string& registry) {
  Words names{registry};
  if (const std::size_t colon = registry.rfind(':'); colon != std::string::npos) {
    names.insert(names.begin(), registry.substr(0, colon) + '_' + registry.substr(colon + 1) + '_');
  }
  if (config.version >= Version{1, 6, 17}) names.emplace_back("_default");
  for (const std::string& root : config.hosts_folders()) {
    for (const std::string& name : names) {
      std::string folder = absolute(root, name);
      // A folder that holds only setup's file would not be there without setup.
      const bool is_setups = std::filesystem::exists(node.on_disk(folder + "/hosts.toml")) &&
                             !has_others_files(node, folder);
      if (node.is_directory(folder) && !is_setups) return folder;
    }
  }
  return std::nullopt;
}

RegistryHosts read_hosts_folder(const Tree& node, const std::string& folder,
                                const Version& version) {
  const std::string path = folder + "/hosts.toml";
  const Content text = node.read(path);
  const toml::table file = runtime_config::read_toml(node, path);
  const toml::table* hosts = file["host"].as_table();
  // Before 1.7.32, containerd ignores a file that has no host table.
  const bool is_ignored = hosts == nullptr && version < Version{1, 7, 32};
  if (!text || text->empty() || is_own(text) || is_ignored) {
    return {.server = read_certificates(node, folder)};
  }
  std::multimap<std::size_t, RegistryHost> by_line;
  const toml::table none;
  for (const auto& [address, host] : hosts != nullptr ? *hosts : none) {
    if (!host.is_table()) {
      throw std::runtime_error(
          fmt::format("{}:{}: a host must be a table", path, host.source().begin.line));
    }
    by_line.emplace(host.source().begin.line,
                    read_host(std::string{address.str()}, *host.as_table(), folder));
  }
  RegistryHosts result{.server = read_host(file["server"].value_or(""), file, folder)};
  for (auto& [line, host] : by_line) result.mirrors.push_back(std::move(host));
  return result;
}

bool would_change_pulls(const Tree& node, const std::string& config_path, const Version& version) {
  return std::ranges::any_of(node.list(config_path), [&](const std::string& folder) {
    if (!node.is_directory(folder)) return false;
    try {
      const auto [mirrors, server] = read_hosts_folder(node, folder, version);
      const auto is_missing = [&](const std::string& path) { return !node.exists(path); };
      return !mirrors.empty() || !is_usual_address(server.address, name_of(folder)) ||
             !server.options.empty() || !server.headers.empty() ||
             std::ranges::any_of(server.ca, is_missing);
    } catch (const std::runtime_error&) {
      return true;
    }
  });
}

std::string hosts_toml(const RegistryHosts& hosts) {
  std::string text;
  if (!hosts.server.address.empty()) text = "server = " + toml_quote(hosts.server.address) + '\n';
  text += lines_of(hosts.server, "header");
  for (const RegistryHost& mirror : hosts.mirrors) {
    const std::string table = "host." + toml_quote(mirror.address);
    text += fmt::format("\n[{}]\n{}", table, lines_of(mirror, table + ".header"));
  }
  return hosts.mirrors.empty() ? text + "\n[host]\n" : text;
}

Content without_header_values(const Content& text) {
  if (!text) return text;
  std::string shown;
  bool in_headers = false;
  for (const std::string& line : split_lines(*text)) {
    if (trim(line).starts_with('[')) in_headers = trim(line).ends_with("header]");
    const std::size_t equals = in_headers && !line.starts_with('[') ? line.find('=') : line.npos;
    shown += equals == line.npos ? line : line.substr(0, equals) + "= (hidden)\n";
  }
  return shown;
}

}  // namespace pulld::setup
