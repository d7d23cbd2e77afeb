#include "addresses.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <re2/re2.h>
#include <sys/un.h>

#include <charconv>

#include "pulld/image/reference.hpp"

namespace pulld::config {
namespace {

constexpr auto npos = std::string::npos;

bool is_ip_address(int family, const std::string& text) {
  in6_addr unused{};
  return ::inet_pton(family, text.c_str(), &unused) == 1;
}

std::optional<HostPort> parse_host_port(const std::string& text) {
  const auto colon = text.rfind(':');
  if (colon == npos) return std::nullopt;
  std::uint16_t port = 0;
  const char* end = text.data() + text.size();
  const auto read = std::from_chars(text.data() + colon + 1, end, port);
  if (read.ec != std::errc{} || read.ptr != end) return std::nullopt;

  std::string host = text.substr(0, colon);
  if (host == "localhost") host = "127.0.0.1";
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    if (!is_ip_address(AF_INET6, host)) return std::nullopt;
  } else if (!host.empty() && !is_ip_address(AF_INET, host)) {
    return std::nullopt;
  }
  return HostPort{host, port};
}

bool is_url(std::string_view text) {
  std::string host;
  return RE2::FullMatch(text, R"(https?://([^/]*)(?:/[\w/.~%-]*)?)", &host) &&
         image::normalise_registry(host);
}

}  // namespace

std::optional<std::string> read_socket(const Value& value) {
  auto path = value.text();
  if (!path || path->empty()) return std::nullopt;
  constexpr std::string_view scheme = "unix://";
  constexpr std::size_t longest = sizeof(sockaddr_un::sun_path) - 1;
  if (path->starts_with(scheme)) path->erase(0, scheme.size());
  if (!path->starts_with('/') || path->ends_with('/')) {
    value.expect("a unix socket, as in unix:///run/name.sock");
  } else if (path->ends_with(' ')) {
    value.reject(value.shown() + " ends in a space");
  } else if (path->size() > longest) {
    value.reject(fmt::format("a socket's path can have {} bytes, not {}", longest, path->size()));
  } else {
    return path;
  }
  return std::nullopt;
}

std::optional<HostPort> read_host_port(const Value& value) {
  const auto text = value.text();
  if (!text || text->empty()) return std::nullopt;
  auto address = parse_host_port(*text);
  if (!address) value.expect(R"("127.0.0.1:10270", "[::1]:10270", ":10270" or the like, or "")");
  return address;
}

std::optional<std::string> read_registry_key(const Value& entry) {
  // The key is parsed as part of an image's name, where a host such as "registry" is impossible.
  auto registry = image::normalise_registry(entry.name());
  const auto reference = image::parse_reference(registry.value_or("") + "/image");
  if (reference && reference->registry == registry) return registry;
  entry.reject("must be a registry as image names have it, such as docker.io or example.com:5000");
  return std::nullopt;
}

std::optional<std::string> read_url(const Value& value) {
  auto url = value.text();
  if (!url) return std::nullopt;
  url->erase(url->find_last_not_of('/') + 1);
  if (is_url(*url)) return url;
  if (url->find_first_of("@?") != npos) {
    // The message leaves the URL out, as it would put the credentials in the log.
    value.reject("must not hold credentials or a query");
  } else {
    value.expect("a URL such as https://mirror.example.com");
  }
  return std::nullopt;
}

std::optional<std::string> read_absolute_path(const Value& value) {
  auto path = value.text();
  if (!path || path->empty()) return std::nullopt;
  if (path->starts_with('/')) return path;
  value.expect("an absolute path");
  return std::nullopt;
}

}  // namespace pulld::config
