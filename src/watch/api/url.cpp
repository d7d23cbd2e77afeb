#include "url.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <arpa/inet.h>
#include <fmt/core.h>
#include <re2/re2.h>

#include <array>

namespace pulld::watch {
namespace {

std::string percent_decode(const std::string& text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '%' && i + 2 < text.size() && absl::ascii_isxdigit(text[i + 1]) &&
        absl::ascii_isxdigit(text[i + 2])) {
      decoded += absl::HexStringToBytes(text.substr(i + 1, 2));
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

}  // namespace

std::string Url::authority() const {
  return host.find(':') == host.npos ? fmt::format("{}:{}", host, port)
                                     : fmt::format("[{}]:{}", host, port);
}

std::optional<Url> parse_url(std::string_view text, std::string_view default_scheme) {
  static const RE2 form{R"((?:([A-Za-z0-9]+)://)?(?:([^/]*)@)?(?:([\w.-]+)|\[([0-9A-Fa-f:.]+)\]))"
                        R"((?::(\d{1,5}))?(/[!-~]*)?)"};
  Url url;
  std::string ipv6;
  std::string digits;
  if (!RE2::FullMatch(text, form, &url.scheme, &url.login, &url.host, &ipv6, &digits, &url.path)) {
    return std::nullopt;
  }
  url.scheme = url.scheme.empty() ? std::string{default_scheme} : absl::AsciiStrToLower(url.scheme);
  url.login = percent_decode(url.login);
  url.host = absl::AsciiStrToLower(url.host + ipv6);
  int port = url.is_tls() ? 443 : 80;
  if (!digits.empty() && (!absl::SimpleAtoi(digits, &port) || port > 65'535)) return std::nullopt;
  url.port = static_cast<std::uint16_t>(port);
  while (url.path.ends_with('/')) url.path.pop_back();
  return url;
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const unsigned char c : text) {
    if (absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_') {
      encoded += static_cast<char>(c);
    } else {
      encoded += fmt::format("%{:02X}", c);
    }
  }
  return encoded;
}

std::string address_bytes(const std::string& text) {
  std::array<char, 16> bytes{};
  if (::inet_pton(AF_INET, text.c_str(), bytes.data()) == 1) return {bytes.data(), 4};
  if (::inet_pton(AF_INET6, text.c_str(), bytes.data()) == 1) return {bytes.data(), 16};
  return {};
}

}  // namespace pulld::watch
