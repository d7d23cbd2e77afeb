#include "keyring.hpp"

#include <absl/strings/str_split.h>
#include <fnmatch.h>

#include <algorithm>
#include <functional>
#include <map>

#include "pulld/base/limits.hpp"
#include "pulld/image/reference.hpp"

namespace pulld::watch {
namespace {

struct Location {
  std::vector<std::string> host_parts;
  std::string_view port;
  std::string_view path;
};

Location locate(std::string_view text) {
  std::string_view host = text.substr(0, text.find('/'));
  Location location{.path = text.substr(host.size())};
  if (const auto colon = host.rfind(':'); colon != host.npos && !host.ends_with(']')) {
    location.port = host.substr(colon + 1);
    host = host.substr(0, colon);
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  }
  location.host_parts = absl::StrSplit(std::string{host}, '.');
  return location;
}

// A key may be a URL, and one of the registry's API stands for the registry.
std::string pattern_of(std::string_view key) {
  for (const std::string_view scheme : {"https://", "http://"}) {
    if (!key.starts_with(scheme)) continue;
    key.remove_prefix(scheme.size());
    break;
  }
  key = key.substr(0, key.find_first_of("?#"));
  const std::string_view authority = key.substr(0, key.find('/'));
  std::string_view path = key.substr(authority.size());
  if (path.starts_with("/v1/") || path.starts_with("/v2/")) path.remove_prefix(3);
  std::string pattern{authority.substr(authority.rfind('@') + 1)};
  if (path != "/") pattern += path;
  return pattern;
}

bool is_default_for(std::string_view pattern, std::string_view repository) {
  return pattern == "index.docker.io" && repository.starts_with("docker.io/");
}

}  // namespace

std::optional<std::string> repository_of(std::string_view image) {
  const auto reference = image::parse_reference(image);
  if (!reference) return std::nullopt;
  // Unlike `registry`, the name keeps the host's letter case, as the kubelet does.
  return reference->name.substr(0, reference->name.find('/') + 1) + reference->repository;
}

bool matches(std::string_view pattern, std::string_view repository) {
  // fnmatch would stop at a NUL, and so match more.
  if (pattern.size() > limits::shown_text_bytes || pattern.find('\0') != pattern.npos) return false;
  const Location wanted = locate(pattern);
  const Location actual = locate(repository);
  return wanted.port == actual.port && actual.path.starts_with(wanted.path) &&
         std::ranges::equal(wanted.host_parts, actual.host_parts,
                            [](const std::string& glob, const std::string& part) {
                              return ::fnmatch(glob.c_str(), part.c_str(), 0) == 0;
                            });
}

Keyring candidates(const Keyring& keyring, std::string_view repository) {
  Keyring found;
  for (const Login& login : keyring) {
    const std::string pattern = pattern_of(login.key);
    if (matches(pattern, repository) || is_default_for(pattern, repository)) found.push_back(login);
    if (found.size() == limits::logins_per_query) break;
  }
  return found;
}

Keyring look_up(const Keyring& keyring, std::string_view repository) {
  // In reverse order, a path comes before its prefixes and a name before a glob.
  std::multimap<std::string, const Login*, std::greater<>> matching;
  Keyring defaults;
  for (const Login& login : keyring) {
    std::string pattern = pattern_of(login.key);
    if (matches(pattern, repository)) {
      matching.emplace(std::move(pattern), &login);
    } else if (is_default_for(pattern, repository)) {
      defaults.push_back(login);
    }
  }
  if (matching.empty()) return defaults;
  Keyring found;
  for (const auto& [pattern, login] : matching) found.push_back(*login);
  return found;
}

}  // namespace pulld::watch
