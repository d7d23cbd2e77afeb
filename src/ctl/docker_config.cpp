#include "docker_config.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "failure.hpp"

namespace pulld::ctl {
namespace {

using nlohmann::json;

// The length of the key's repository path, if the key covers the image. Keys look like
// "registry.example", "registry.example/team" or "https://index.docker.io/v1/".
std::optional<std::size_t> match(std::string_view key, const image::Reference& image) {
  if (const auto scheme = key.find("://"); scheme != key.npos) key.remove_prefix(scheme + 3);
  const std::string_view host = key.substr(0, key.find('/'));
  if (image::normalise_registry(host) != image.registry) return std::nullopt;
  std::string path{key.substr(host.size())};
  if (!path.ends_with('/')) path += '/';
  if (path.starts_with("/v1/") || path.starts_with("/v2/")) path.erase(0, 3);
  if (!("/" + image.repository + "/").starts_with(path)) return std::nullopt;
  return path.size();
}

Credentials credentials_in(const json& entry) {
  const auto field = [&entry](const char* key) { return entry.value(key, std::string{}); };
  return {field("username"), field("password"), field("auth"), field("identitytoken"),
          field("registrytoken")};
}

bool holds_secret(const Credentials& login) {
  return !(login.password + login.auth + login.identity_token + login.registry_token).empty();
}

std::optional<Credentials> best_login(const json& auths, const image::Reference& image) {
  std::optional<Credentials> best;
  std::size_t longest = 0;
  for (const auto& entry : auths.items()) {
    const std::size_t length = match(entry.key(), image).value_or(0);
    if (length <= longest || !holds_secret(credentials_in(entry.value()))) continue;
    longest = length;
    best = credentials_in(entry.value());
  }
  return best;
}

// Docker asks the registry's own helper, or else the store, which serves every registry.
bool leaves_login_to_helper(const json& config, const image::Reference& image) {
  if (!config.is_object()) return false;
  const json helpers = config.value("credHelpers", json::object());
  for (const auto& helper : helpers.items()) {
    if (match(helper.key(), image)) return !helper.value().get<std::string>().empty();
  }
  return !config.value("credsStore", std::string{}).empty();
}

}  // namespace

std::optional<Credentials> find_login(std::string_view text, const std::string& source,
                                      const image::Reference& image) {
  // The library's own messages quote the input, so none of them is passed on.
  try {
    const json config = json::parse(text);
    if (config.contains("auths")) {
      if (auto login = best_login(config.at("auths"), image)) return login;
    }
    if (leaves_login_to_helper(config, image)) {
      throw Failure{Exit::usage, fmt::format("{} has no login for {}, and pullctl does not run "
                                             "credential helpers; use --password-stdin",
                                             source, image.registry)};
    }
    if (!config.contains("auths") && !config.contains("credHelpers") &&
        !config.contains("credsStore")) {
      throw Failure{Exit::usage, source + " has no \"auths\""};
    }
    return std::nullopt;
  } catch (const json::parse_error& error) {
    throw Failure{Exit::usage, fmt::format("{} is not valid JSON, at byte {}", source, error.byte)};
  } catch (const json::exception&) {
    throw Failure{Exit::usage, source + " is not laid out as a Docker config"};
  }
}

}  // namespace pulld::ctl
