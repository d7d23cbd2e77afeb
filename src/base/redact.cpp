#include "pulld/base/redact.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace pulld {
namespace {

constexpr auto npos = std::string_view::npos;

// Which bytes of the text to hide. Every rule reads the original, so none can spoil another's
// match.
using Mask = std::vector<bool>;

void hide(Mask& mask, std::size_t begin, std::size_t end) {
  for (std::size_t at = begin; at < std::min(end, mask.size()); ++at) mask[at] = true;
}

std::string_view trim_end(std::string_view text, std::string_view characters) {
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

// The range of `name` that login_in() returns.
std::pair<std::size_t, std::size_t> find_login(std::string_view name) {
  std::size_t end = name.rfind('@');
  static const RE2 digest{R"(@sha(256|384|512):\w*)"};
  if (end != npos && end > 0 && RE2::FullMatch(name.substr(end), digest)) {
    end = name.rfind('@', end - 1);
  }
  if (end == npos) return {0, 0};
  const std::size_t colon = name.find(':');
  const bool has_scheme = colon < end && name.substr(colon).starts_with("://");
  return {has_scheme ? colon + 3 : 0, end};
}

std::string password_of(const std::string& login) {
  return login.substr(login.find(':') + 1);
}

std::set<std::string> secrets_of(const Credentials& credentials) {
  std::string login;
  absl::Base64Unescape(credentials.auth, &login);
  std::set<std::string> secrets;
  const auto add = [&secrets](std::string_view secret) {
    if (!secret.empty()) secrets.emplace(secret);
  };
  for (const std::string& secret :
       {credentials.password, credentials.auth, login, password_of(login),
        credentials.identity_token, credentials.registry_token}) {
    if (secret.empty()) continue;
    add(secret);
    add(trim_end(secret, std::string_view{"= \r\n\0", 5}));
    add(trim_end(absl::Base64Escape(secret), "="));
    add(trim_end(absl::Base64Escape(credentials.username + ":" + secret), "="));
  }

  const std::string& typed = credentials.login_in_name;
  add(typed);
  add(password_of(typed));
  // A runtime that rejects the name also quotes what it took for the repository: the text from the
  // first slash, or from the start, up to the next colon.
  const std::size_t repository = typed.find('/') + 1;
  add(typed.substr(repository, typed.find(':', repository) - repository));
  return secrets;
}

// The text with some escaping undone. Byte i came from [origin[i], origin[i + 1]) of the original.
// The libraries do not report such positions, so they are given one escape at a time.
struct Unescaped {
  std::string text;
  std::vector<std::size_t> origin;
};

struct Escape {
  std::string bytes;
  std::size_t length;
};

// As JSON and Go's %q write them.
std::optional<Escape> backslash_escape(std::string_view text) {
  if (text.size() < 2 || text[0] != '\\') return std::nullopt;
  const char kind = text[1];
  const std::size_t length = kind == 'x' ? 4 : kind == 'u' ? 6 : kind == 'U' ? 10 : 2;
  if (text.size() < length) return std::nullopt;
  std::string bytes;
  if (absl::CUnescape({text.data(), length}, &bytes)) return Escape{bytes, length};
  if (length == 2) return Escape{{kind}, length};
  // JSON writes a character beyond U+FFFF as two \u escapes, which C does not allow.
  const std::string two_escapes{text.substr(0, 2 * length)};
  const auto pair = nlohmann::json::parse('"' + two_escapes + '"', nullptr, false);
  if (!pair.is_string()) return std::nullopt;
  return Escape{pair.get<std::string>(), two_escapes.size()};
}

std::optional<Escape> percent_escape(std::string_view text) {
  if (text.size() < 3 || text[0] != '%' || !absl::ascii_isxdigit(text[1]) ||
      !absl::ascii_isxdigit(text[2])) {
    return std::nullopt;
  }
  return Escape{absl::HexStringToBytes({&text[1], 2}), 3};
}

std::optional<Escape> form_escape(std::string_view text) {
  return text[0] == '+' ? Escape{" ", 1} : percent_escape(text);
}

Unescaped unescape(const Unescaped& source, std::optional<Escape> (*escape_at)(std::string_view)) {
  const std::string_view text = source.text;
  Unescaped result;
  for (std::size_t at = 0; at < text.size();) {
    const Escape next = escape_at(text.substr(at)).value_or(Escape{{text[at]}, 1});
    result.text += next.bytes;
    result.origin.resize(result.text.size(), source.origin[at]);
    at += next.length;
  }
  result.origin.push_back(source.origin.back());
  return result;
}

void hide_secret(const Unescaped& unescaped, std::string_view secret, Mask& mask) {
  // Hiding the password "e" inside every word would ruin the text and spell the password out.
  const bool whole_word_only = secret.size() < 4;
  const std::string_view text = unescaped.text;
  const auto in_word = [text](std::size_t at) {
    return at < text.size() && absl::ascii_isalnum(text[at]);
  };
  // Unlike string_view::find, memmem takes linear time on any input.
  for (std::size_t from = 0; from < text.size();) {
    const void* match = memmem(&text[from], text.size() - from, secret.data(), secret.size());
    if (match == nullptr) return;
    const std::size_t begin = static_cast<const char*>(match) - text.data();
    from = begin + secret.size();
    if (whole_word_only && (in_word(begin - 1) || in_word(from))) continue;
    hide(mask, unescaped.origin[begin], unescaped.origin[from]);
  }
}

void hide_secrets(std::string_view text, const std::set<std::string>& secrets, Mask& mask) {
  if (secrets.empty()) return;
  Unescaped unescaped{std::string{text}, {}};
  for (std::size_t at = 0; at <= text.size(); ++at) unescaped.origin.push_back(at);
  // A registry's JSON may be quoted by the runtime, and again by a proxy in between.
  for (int quotings = 0; quotings <= 3; ++quotings) {
    for (const Unescaped& form :
         {unescaped, unescape(unescaped, percent_escape), unescape(unescaped, form_escape)}) {
      for (const std::string& secret : secrets) hide_secret(form, secret, mask);
    }
    if (unescaped.text.find('\\') == npos) return;
    unescaped = unescape(unescaped, backslash_escape);
  }
}

// `word` starts at `offset` in the text.
void hide_url_parts(std::string_view word, std::size_t offset, Mask& mask) {
  const std::size_t query = word.find('?');
  const std::size_t first_scheme = word.find("://");
  // A redirect's target may be relative.
  if (query != npos && (first_scheme < query || word.find('=', query) != npos)) {
    hide(mask, offset + query + 1, offset + word.size());
  }
  for (std::size_t scheme = first_scheme; scheme != npos; scheme = word.find("://", scheme + 1)) {
    const std::size_t begin = scheme + 3;
    const std::size_t at_sign = word.substr(begin, word.find('/', begin) - begin).rfind('@');
    if (at_sign != npos) hide(mask, offset + begin, offset + begin + at_sign);
  }
}

// The runtime trades credentials for tokens that the request never held.
bool is_authorization(std::string_view scheme, std::string_view word) {
  return (scheme.ends_with("Bearer") || scheme.ends_with("Basic")) && word.size() >= 16;
}

void hide_by_shape(std::string_view text, Mask& mask) {
  std::string_view previous;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find_first_of(" \t\r\n\"<>", begin), text.size());
    const std::string_view word = trim_end(text.substr(begin, end - begin), ":;,.')]\\");
    hide_url_parts(word, begin, mask);
    if (is_authorization(previous, word)) hide(mask, begin, begin + word.size());
    previous = word;
    begin = end + 1;
  }
  // containerd 1.6 ends its error with whatever a malformed `auth` decoded to.
  constexpr std::string_view echo = "invalid decoded auth: ";
  if (const std::size_t at = text.find(echo); at != npos) hide(mask, at + echo.size(), npos);
}

bool continues_character(char byte) {
  return (byte & 0xC0) == 0x80;
}

std::string without_hidden(std::string_view text, const Mask& mask) {
  std::string safe;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!mask[at]) {
      safe += text[at];
    } else if (at == 0 || !mask[at - 1]) {
      safe += "[redacted]";
    }
  }
  return safe;
}

}  // namespace

std::string login_in(std::string_view name) {
  const auto [begin, end] = find_login(name);
  return std::string{name.substr(begin, end - begin)};
}

std::string redact_name(std::string_view name) {
  Mask mask(name.size());
  hide_by_shape(name, mask);
  const auto [begin, end] = find_login(name);
  hide(mask, begin, end);
  return without_hidden(name, mask);
}

std::string redact(std::string_view text, const Credentials& credentials) {
  Mask mask(text.size());
  hide_by_shape(text, mask);
  hide_secrets(text, secrets_of(credentials), mask);
  return without_hidden(text, mask);
}

std::string abridge(std::string_view text, std::size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string{text};
  constexpr std::string_view gap = "...";
  std::size_t head = (std::max(max_bytes, gap.size()) - gap.size()) / 2;
  std::size_t tail = text.size() - head;
  while (head > 0 && continues_character(text[head])) --head;
  while (tail < text.size() && continues_character(text[tail])) ++tail;
  return std::string{text.substr(0, head)}.append(gap).append(text.substr(tail));
}

}  // namespace pulld
