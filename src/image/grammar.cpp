#include "grammar.hpp"

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include <algorithm>

namespace pulld::image::grammar {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::size_t longest_host = 261;  // A DNS name and a port.
constexpr std::size_t longest_path = 255;
constexpr std::size_t longest_tag = 128;

}  // namespace

Parts split(std::string_view text) {
  Parts parts;
  if (const auto at = text.find('@'); at != npos) {
    parts.digest = text.substr(at + 1);
    text = text.substr(0, at);
  }
  if (const auto colon = text.find_last_of(":/"); colon != npos && text[colon] == ':') {
    parts.tag = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  parts.name = text;
  return parts;
}

bool looks_like_host(std::string_view component) {
  return component == "localhost" || component.find_first_of(".:") != npos ||
         std::any_of(component.begin(), component.end(), absl::ascii_isupper);
}

bool is_host(std::string_view text) {
  static const RE2 host{R"(([[:alnum:]]+((\.|-+)[[:alnum:]]+)*|\[[[:xdigit:]:]+\])(:\d+)?)"};
  return text.size() <= longest_host && RE2::FullMatch(text, host);
}

bool is_path(std::string_view text) {
  static const RE2 path{"[a-z0-9]+(([./_]|__|-+)[a-z0-9]+)*"};
  return text.size() <= longest_path && RE2::FullMatch(text, path);
}

bool is_tag(std::string_view text) {
  static const RE2 tag{R"(\w[\w.-]*)"};
  return text.size() <= longest_tag && RE2::FullMatch(text, tag);
}

}  // namespace pulld::image::grammar
