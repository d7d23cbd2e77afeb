#include "proxy.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <cstdlib>

namespace pulld::watch {
namespace {

std::string variable(const std::string& name) {
  for (const std::string& spelling : {name, absl::AsciiStrToLower(name)}) {
    const char* value = std::getenv(spelling.c_str());
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

bool in_network(const std::string& address, const std::string& cidr) {
  const std::size_t slash = cidr.find('/');
  const std::string network = address_bytes(cidr.substr(0, slash));
  std::size_t bits = 0;
  if (address.empty() || network.size() != address.size() ||
      !absl::SimpleAtoi(cidr.substr(slash + 1), &bits) || bits > 8 * network.size()) {
    return false;
  }
  for (std::size_t bit = 0; bit < bits; ++bit) {
    if (((address[bit / 8] ^ network[bit / 8]) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return true;
}

bool exempts(std::string entry, const Url& server) {
  if (entry == "*") return true;
  const std::string address = address_bytes(server.host);
  if (entry.find('/') != entry.npos) return in_network(address, entry);
  if (!address.empty() && address_bytes(entry) == address) return true;

  if (entry.starts_with("*.")) entry.erase(0, 1);
  const auto exempt = parse_url(entry, server.scheme);
  if (!exempt) return false;
  const bool names_port = entry.find(':') != entry.npos && !entry.ends_with(']');
  if (names_port && exempt->port != server.port) return false;
  if (!address.empty()) return address_bytes(exempt->host) == address;
  if (exempt->host.starts_with('.')) return server.host.ends_with(exempt->host);
  return server.host == exempt->host || server.host.ends_with('.' + exempt->host);
}

bool is_direct(const Url& server, const std::string& no_proxy) {
  for (const char* entry : {"127.0.0.0/8", "::1"}) {
    if (exempts(entry, server)) return true;
  }
  for (const absl::string_view entry : absl::StrSplit(no_proxy, ',')) {
    if (exempts(std::string{absl::StripAsciiWhitespace(entry)}, server)) return true;
  }
  return server.host == "localhost";
}

}  // namespace

ProxyVariables ProxyVariables::from_environment() {
  return {variable("HTTPS_PROXY"), variable("HTTP_PROXY"), variable("NO_PROXY")};
}

Result<std::optional<Url>> choose_proxy(const Url& server, const std::string& proxy_url,
                                        const ProxyVariables& variables) {
  std::string chosen = proxy_url;
  if (chosen.empty() && !is_direct(server, variables.no_proxy)) {
    chosen = server.is_tls() ? variables.https_proxy : variables.http_proxy;
  }
  if (chosen.empty()) return std::optional<Url>{};
  auto proxy = parse_url(chosen, "http");
  // The text is not shown, as it may hold a password.
  if (!proxy) return Failure{"the proxy's address is not a URL"};
  if (proxy->scheme != "http" && !proxy->is_tls()) {
    return Failure{"the proxy is a " + proxy->scheme + " one; only http and https are supported"};
  }
  return proxy;
}

}  // namespace pulld::watch
