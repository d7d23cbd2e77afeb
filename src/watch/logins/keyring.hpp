#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Which logins are for which image, by the kubelet's rules.
namespace pulld::watch {

struct Login {
  std::string key;  // As it was written: "https://index.docker.io/v1/", "*.example.com/team".
  std::string username;
  std::string password;
  bool for_any_pod = false;  // The kubelet would use it whichever pod asked.

  bool operator==(const Login&) const = default;
};

using Keyring = std::vector<Login>;

// What keys are matched against and plugins are asked for: "docker.io/library/nginx".
std::optional<std::string> repository_of(std::string_view image);

// Each dot-separated part of the pattern's host is a glob. The ports must be equal, and the
// pattern's path must be a prefix of the repository's.
bool matches(std::string_view pattern, std::string_view repository);

// Those that look_up() could choose, whatever other logins it is given with them.
Keyring candidates(const Keyring& keyring, std::string_view repository);

// The most specific key comes first. Docker Hub's default key counts only if no other matches.
Keyring look_up(const Keyring& keyring, std::string_view repository);

}  // namespace pulld::watch
