#include "docker_config.hpp"

#include <absl/strings/match.h>
#include <unistd.h>

#include <filesystem>

#include "../document.hpp"

namespace pulld::watch {
namespace {

// The kubelet ignores the case of these keys, and some tools write "Username".
const Node& field(const Node& parent, const std::string& key) {
  for (const auto& entry : parent.entries) {
    if (absl::EqualsIgnoreCase(entry.key, key)) return entry.value;
  }
  return child(parent, key);
}

}  // namespace

Result<Keyring> parse_docker_config(std::string_view text, DockerFormat format) {
  const Json json = parse_json(text);
  if (!json.problem.empty()) return Failure{json.problem};
  const Failure misshapen{"it is not laid out as a Docker config"};
  if (json.root.kind != Node::Kind::mapping) return misshapen;
  Keyring keyring;
  const Node& auths = format == DockerFormat::dockercfg ? json.root : field(json.root, "auths");
  for (const auto& [key, line, entry] : auths.entries) {
    if (entry.kind != Node::Kind::mapping && entry.kind != Node::Kind::null) return misshapen;
    Login login{key, field(entry, "username").text, field(entry, "password").text};
    if (const std::string& auth = field(entry, "auth").text; !auth.empty()) {
      const std::string both = decode_base64(auth).value_or("");
      const std::size_t colon = both.find(':');
      if (colon == both.npos) return Failure{"an auth is not the base64 of username:password"};
      login.username = both.substr(0, colon);
      login.password = both.substr(colon + 1);
    }
    keyring.push_back(std::move(login));
  }
  return keyring;
}

Result<Keyring> parse_pull_secret(std::string_view text) {
  const Json json = parse_json(text, [](std::string_view path) { return path != "metadata"; });
  if (!json.problem.empty()) return Failure{json.problem};
  const std::string_view type = json.root.text_of("type");
  const bool is_legacy = type == "kubernetes.io/dockercfg";
  if (!is_legacy && type != "kubernetes.io/dockerconfigjson") return Keyring{};
  const auto config = decode_base64(
      child(json.root, "data").text_of(is_legacy ? ".dockercfg" : ".dockerconfigjson"));
  if (!config) return Failure{"its data is not base64"};
  if (config->empty()) return Keyring{};
  return parse_docker_config(*config,
                             is_legacy ? DockerFormat::dockercfg : DockerFormat::config_json);
}

std::vector<std::string> docker_config_paths(const std::string& root_dir, const std::string& home) {
  using Path = std::filesystem::path;
  return {Path{root_dir} / "config.json",     "config.json",
          Path{home} / ".docker/config.json", "/.docker/config.json",
          Path{root_dir} / ".dockercfg",      ".dockercfg",
          Path{home} / ".dockercfg",          "/.dockercfg"};
}

Result<Keyring> read_node_logins(const std::vector<std::string>& paths) {
  std::string problem;
  for (const std::string& path : paths) {
    if (::access(path.c_str(), F_OK) != 0) continue;
    const Result<std::string> text = read_config_file(path);
    // The kubelet may be able to read it, and would then use none of the later files.
    if (!text) return text.failure();
    Result<Keyring> keyring = parse_docker_config(
        *text, path.ends_with(".json") ? DockerFormat::config_json : DockerFormat::dockercfg);
    if (keyring) {
      for (Login& login : *keyring) login.for_any_pod = true;
      return keyring;
    }
    if (problem.empty()) problem = path + ": " + keyring.problem();
  }
  if (problem.empty()) return Keyring{};
  return Failure{problem};
}

}  // namespace pulld::watch
