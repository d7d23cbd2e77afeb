#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pulld::watch {

struct Url {
  std::string scheme;  // In lower case, as the host is.
  std::string login;   // "user:password", decoded.
  std::string host;    // An IPv6 address has no brackets.
  std::uint16_t port = 0;
  std::string path;  // Without a slash at its end.

  bool is_tls() const { return scheme == "https"; }
  // "host:port"
  std::string authority() const;
};

std::optional<Url> parse_url(std::string_view text, std::string_view default_scheme);

// For a part of a path, or a value in a query.
std::string percent_encode(std::string_view text);

// 4 or 16 bytes, or nothing if the text is no IP address.
std::string address_bytes(const std::string& text);

}  // namespace pulld::watch
