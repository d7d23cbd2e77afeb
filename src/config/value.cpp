#include "value.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "pulld/base/redact.hpp"
#include "pulld/base/text.hpp"
#include "pulld/config/duration.hpp"

namespace pulld::config {
namespace {

using Kind = yaml::Node::Kind;

constexpr int largest_number = std::numeric_limits<int>::max();
// Low enough to be added to any point in time.
constexpr std::chrono::hours longest_duration{87'600};

// A key or value for a message. It may be an image or a URL that was typed with its password.
std::string shortened(std::string_view text) {
  constexpr std::size_t longest = 100;
  const std::string safe = redact_name(text);
  return safe.size() <= longest ? safe : safe.substr(0, longest) + "...";
}

// "a, b or c"
template <class Words>
std::string one_of(const Words& words) {
  std::string text;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (i > 0) text += i + 1 == words.size() ? " or " : ", ";
    text += words[i];
  }
  return text;
}

// The Levenshtein distance. Neither Abseil nor Boost has it.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

std::optional<std::string_view> nearest(std::string_view key,
                                        const std::vector<std::string_view>& known) {
  const std::string typed = absl::AsciiStrToLower(shortened(key));
  std::optional<std::string_view> best;
  std::size_t best_distance = std::numeric_limits<std::size_t>::max();
  for (const std::string_view candidate : known) {
    const std::string lower = absl::AsciiStrToLower(std::string{candidate});
    const bool part = typed.size() >= 3 && lower.find(typed) != std::string::npos;
    const std::size_t distance = part ? 3 : edit_distance(typed, lower);
    if (distance < best_distance && (part || distance <= candidate.size() / 2)) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

// Reads the numbers of the kubelet's YAML 1.1, except octal and binary ones.
std::optional<double> parse_number(std::string text) {
  if (text.starts_with('_')) return std::nullopt;
  std::erase(text, '_');
  if (text.starts_with('+')) text.erase(0, 1);
  const bool hex = text.starts_with("0x");
  if (hex && !RE2::FullMatch(text, "0x[[:xdigit:]]+")) return std::nullopt;
  const char* end = text.data() + text.size();
  double number = 0;
  const auto read = std::from_chars(text.data() + (hex ? 2 : 0), end, number,
                                    hex ? std::chars_format::hex : std::chars_format::general);
  if (read.ec != std::errc{} || read.ptr != end || !std::isfinite(number)) return std::nullopt;
  return number == 0 ? 0 : number;  // No negative zero.
}

bool looks_octal(std::string text) {
  std::erase_if(text, [](char c) { return c == '_' || c == '+'; });
  return RE2::FullMatch(text, "0[0-9]+");
}

}  // namespace

std::string Value::place() const {
  return line_ > 0 ? fmt::format("{}:{}", *file_, line_) : *file_;
}

std::string Value::shown() const {
  if (node_->kind == Kind::sequence) return "a list";
  if (node_->kind == Kind::mapping) return "a map";
  return is_null() ? "empty" : '"' + shortened(node_->text) + '"';
}

Problem Value::problem(std::string message) const {
  return {*file_, line_, path_, std::move(message)};
}

void Value::reject(std::string message) const {
  problems_->push_back(problem(std::move(message)));
}

void Value::expect(std::string_view what) const {
  reject(fmt::format("must be {}, not {}", what, shown()));
}

bool Value::is(Kind kind, std::string_view expected) const {
  if (node_->kind != kind && !is_null()) expect(expected);
  return node_->kind == kind;
}

std::optional<std::string> Value::text() const {
  if (!is(Kind::scalar, "text")) return std::nullopt;
  if (printable(node_->text) == node_->text) return node_->text;
  reject("has a line break or another control character");
  return std::nullopt;
}

std::optional<bool> Value::boolean(std::string_view expected) const {
  if (!is(Kind::scalar, expected)) return std::nullopt;
  const std::string word = absl::AsciiStrToLower(node_->text);
  if (word == "true" || word == "yes" || word == "on" || word == "y") return true;
  if (word == "false" || word == "no" || word == "off" || word == "n") return false;
  expect(expected);
  return std::nullopt;
}

std::optional<double> Value::any_number(std::string_view expected) const {
  if (!is(Kind::scalar, expected)) return std::nullopt;
  const auto number = parse_number(node_->text);
  if (!number) {
    expect(expected);
  } else if (looks_octal(node_->text)) {
    reject(shown() + " has a leading zero, which means octal to some YAML readers; remove it");
  } else if (*number > largest_number) {
    expect(fmt::format("at most {}", largest_number));
  } else {
    return number;
  }
  return std::nullopt;
}

std::optional<int> Value::integer(int least) const {
  const auto number = any_number("a whole number");
  if (!number) return std::nullopt;
  if (*number >= least && *number == std::floor(*number)) return static_cast<int>(*number);
  expect(*number < least ? fmt::format("at least {}", least) : "a whole number");
  return std::nullopt;
}

std::optional<double> Value::number() const {
  const auto number = any_number("a number such as 5 or 0.5");
  if (!number || *number >= 0) return number;
  expect("at least 0");
  return std::nullopt;
}

std::optional<Duration> Value::duration() const {
  constexpr std::string_view expected = "a duration with units of ms, s, m or h, such as 1m30s";
  if (!is(Kind::scalar, expected)) return std::nullopt;
  const auto duration = parse_duration(node_->text);
  if (duration && *duration >= Duration::zero() && *duration <= longest_duration) return duration;
  expect(duration ? "between 0s and " + format_duration(longest_duration) : expected);
  return std::nullopt;
}

std::optional<std::size_t> Value::index_among(std::span<const char* const> words) const {
  if (is_null()) return std::nullopt;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (absl::EqualsIgnoreCase(words[i], node_->text)) return i;
  }
  expect(one_of(words));
  return std::nullopt;
}

std::vector<Value> Value::items() const {
  std::vector<Value> items;
  if (!is(Kind::sequence, "a list")) return items;
  for (std::size_t i = 0; i < node_->items.size(); ++i) {
    Value item{node_->items[i], *file_, *problems_};
    item.path_ = fmt::format("{}[{}]", path_, i);
    if (item.is_null()) {
      item.reject("is empty");
    } else {
      items.push_back(std::move(item));
    }
  }
  return items;
}

std::vector<Value> Value::all_entries() const {
  std::vector<Value> entries;
  if (!is(Kind::mapping, "a map of keys and values")) return entries;
  for (const yaml::Entry& entry : node_->entries) {
    Value& value = entries.emplace_back(entry.value, *file_, *problems_);
    value.line_ = entry.line;
    value.name_ = entry.key;
    value.path_ = (path_.empty() ? "" : path_ + '.') + shortened(entry.key);
  }
  return entries;
}

std::vector<Value> Value::entries() const {
  std::vector<Value> unique;
  std::map<std::string_view, std::size_t> index;
  for (Value& entry : all_entries()) {
    const auto [first, fresh] = index.emplace(entry.name(), unique.size());
    if (fresh) {
      unique.push_back(std::move(entry));
    } else {
      entry.reject_as_duplicate_of(unique[first->second]);
    }
  }
  return unique;
}

void Value::reject_as_duplicate_of(const Value& first) const {
  reject(fmt::format("duplicate of the key on line {}; keep one", first.line_));
}

void Value::reject_as_unknown(const std::vector<std::string_view>& known) const {
  const auto suggestion = nearest(name_, known);
  if (!suggestion) {
    reject("unknown key; expected " + one_of(known));
  } else if (absl::EqualsIgnoreCase(std::string{name_}, std::string{*suggestion})) {
    reject(fmt::format("unknown key, as letter case matters; did you mean {}?", *suggestion));
  } else if (!std::all_of(name_.begin(), name_.end(), absl::ascii_isascii)) {
    reject(
        fmt::format("unknown key, with a character outside ASCII; did you mean {}?", *suggestion));
  } else {
    reject(fmt::format("unknown key; did you mean {}?", *suggestion));
  }
}

Fields::Fields(const Value& map, const std::vector<std::string_view>& known)
    : map_{map}, entries_{map.entries()} {
  for (const Value& entry : entries_) {
    if (std::find(known.begin(), known.end(), entry.name()) == known.end()) {
      entry.reject_as_unknown(known);
    }
  }
}

std::optional<Value> Fields::operator[](std::string_view key) const {
  const auto entry = std::find_if(entries_.begin(), entries_.end(),
                                  [key](const Value& value) { return value.name() == key; });
  return entry == entries_.end() ? std::nullopt : std::optional{*entry};
}

std::optional<Value> Fields::required(std::string_view key) const {
  auto value = (*this)[key];
  if (value && !value->is_null()) return value;
  if (map_.node().kind == Kind::mapping) map_.reject(fmt::format("needs a {}", key));
  return std::nullopt;
}

}  // namespace pulld::config
