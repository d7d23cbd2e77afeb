#include "hosts.hpp"

#include <absl/strings/str_split.h>
#include <arpa/inet.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "pulld/image/pattern.hpp"
#include "pulld/image/reference.hpp"

namespace pulld::image {
namespace {

constexpr auto npos = std::string_view::npos;

constexpr std::array docker_hub_hosts{"index.docker.io", "registry-1.docker.io",
                                      "registry.hub.docker.com"};
// A connection to any of these reaches a server that listens on this node's loopback interface.
constexpr std::array loopback_hosts{"localhost", "127.0.0.1", "[::1]", "0.0.0.0", "[::]"};

struct HostAndPort {
  std::string host;
  std::string port;  // With its colon, or empty.
};

HostAndPort split_port(std::string_view registry) {
  const auto colon = registry.find_last_of(":]");
  if (colon == npos || registry[colon] != ':') return {std::string{registry}, ""};
  return {std::string{registry.substr(0, colon)}, std::string{registry.substr(colon)}};
}

bool is_among(const auto& hosts, std::string_view host) {
  return std::find(hosts.begin(), hosts.end(), host) != hosts.end();
}

std::string without_leading_zeros(std::string numbers) {
  static const RE2 zeros{R"(\b0+(\d))"};
  RE2::GlobalReplace(&numbers, zeros, R"(\1)");
  return numbers;
}

std::string address_text(int family, const void* address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return ::inet_ntop(family, address, text.data(), text.size());
}

std::string canonical_host(const std::string& host) {
  if (is_among(docker_hub_hosts, host)) return std::string{docker_hub};
  // As the C library's resolver does, this takes octal, hexadecimal and fewer than four parts.
  if (in_addr v4{}; ::inet_aton(host.c_str(), &v4) != 0) return address_text(AF_INET, &v4);
  if (in6_addr v6{}; host.starts_with('[') &&
                     ::inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &v6) == 1) {
    return IN6_IS_ADDR_V4MAPPED(&v6) ? address_text(AF_INET, &v6.s6_addr[12])
                                     : '[' + address_text(AF_INET6, &v6) + ']';
  }
  return host;
}

// Such as "10.0.*", which stands for IPv4 addresses and not for names that start alike.
bool is_address_range(std::string_view glob) {
  return glob.find_first_not_of("0123456789.*") == npos && glob.find_first_not_of(".*") != npos;
}

bool host_matches(const std::string& glob, const std::string& host) {
  if (glob == host) return true;
  if (is_address_range(glob)) {
    in_addr unused{};
    return ::inet_pton(AF_INET, host.c_str(), &unused) == 1 && glob_matches(glob, host);
  }
  // Whoever owns a domain owns all that is left of it, so only a leading star may span dots.
  const std::vector<std::string> wanted = absl::StrSplit(glob, '.');
  const std::vector<std::string> labels = absl::StrSplit(host, '.');
  const bool fits =
      glob.starts_with('*') ? labels.size() >= wanted.size() : labels.size() == wanted.size();
  return fits && std::equal(wanted.rbegin(), wanted.rend(), labels.rbegin(), glob_matches);
}

bool takes_any_port(const HostAndPort& pattern) {
  return pattern.port.empty() && pattern.host.ends_with('*');
}

// A name without a port means 443, or 80 where the runtime may use plain HTTP.
bool port_may_match(const HostAndPort& pattern, const std::string& written_port) {
  const std::string wanted = without_leading_zeros(pattern.port);
  const std::string port = without_leading_zeros(written_port);
  if (wanted.empty()) {
    return takes_any_port(pattern) || port.empty() || port == ":443" || port == ":80";
  }
  return glob_matches(wanted, port) || (wanted == ":443" && port.empty());
}

}  // namespace

std::string canonical_registry(std::string_view registry) {
  const auto [host, written_port] = split_port(registry);
  const std::string port = without_leading_zeros(written_port);
  return canonical_host(host) + (port == ":443" ? "" : port);
}

bool hosts::matches(std::string_view pattern, std::string_view registry) {
  const HostAndPort wanted = split_port(pattern);
  const HostAndPort given = split_port(registry);
  return host_matches(wanted.host, given.host) &&
         (takes_any_port(wanted) || glob_matches(wanted.port, given.port));
}

bool hosts::may_match(std::string_view pattern, std::string_view registry) {
  if (glob_matches(pattern, registry)) return true;
  const HostAndPort wanted = split_port(pattern);
  const HostAndPort given = split_port(registry);

  // Some resolvers read a part with a leading zero as octal, and others as decimal.
  std::vector<std::string> hosts{given.host, canonical_host(given.host)};
  if (is_address_range(given.host)) hosts.push_back(without_leading_zeros(given.host));
  if (is_among(loopback_hosts, hosts[1])) {
    hosts.insert(hosts.end(), loopback_hosts.begin(), loopback_hosts.end());
  }

  const std::string wanted_host = canonical_host(wanted.host);
  return port_may_match(wanted, given.port) &&
         std::any_of(hosts.begin(), hosts.end(),
                     [&](const std::string& host) { return glob_matches(wanted_host, host); });
}

}  // namespace pulld::image
