#include "edits.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "pulld/base/text.hpp"

namespace pulld::setup {
namespace {

constexpr std::string_view added_mark = "  # added by pullctl setup";
constexpr std::string_view replaced_mark = "# replaced by pullctl setup: ";

using Lines = std::vector<std::string>;

// How many lines to skip on each side until both agree again, fewest first. Setup's edits are a
// few lines long, so the search is too; past it, the rest counts as one change.
std::pair<std::size_t, std::size_t> next_agreement(const Lines& before, std::size_t b,
                                                   const Lines& after, std::size_t a) {
  constexpr std::size_t furthest = 64;
  for (std::size_t distance = 0; distance < furthest; ++distance) {
    for (std::size_t removed = 0; removed <= distance; ++removed) {
      const std::size_t added = distance - removed;
      if (b + removed < before.size() && a + added < after.size() &&
          before[b + removed] == after[a + added]) {
        return {removed, added};
      }
    }
  }
  return {before.size() - b, after.size() - a};
}

std::string hunk_range(std::size_t first, std::size_t count) {
  return fmt::format("{},{}", count == 0 ? first : first + 1, count);
}

void append_lines(std::string& out, char sign, const Lines& lines, std::size_t first,
                  std::size_t count) {
  for (std::size_t index = first; index < first + count; ++index) {
    std::string_view line = lines[index];
    const bool ended = line.ends_with('\n');
    if (ended) line.remove_suffix(1);
    out += sign + printable(line) + (ended ? "\n" : "\n\\ No newline at end of file\n");
  }
}

}  // namespace

Lines split_lines(std::string_view text) {
  Lines lines;
  while (!text.empty()) {
    const std::size_t length = std::min(text.find('\n'), text.size() - 1) + 1;
    lines.emplace_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return lines;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string marked_edit(std::string_view text, std::size_t at, std::size_t replaced,
                        const Lines& added) {
  const Lines lines = split_lines(text);
  const std::size_t end = std::min(at + replaced, lines.size());
  std::string edited;
  for (std::size_t index = 0; index < end; ++index) {
    if (index >= at) edited += replaced_mark;
    edited += lines[index];
  }
  if (!edited.empty() && !edited.ends_with('\n')) edited += '\n';
  for (const std::string& line : added) edited.append(line).append(added_mark).append("\n");
  for (std::size_t index = end; index < lines.size(); ++index) edited += lines[index];
  return edited;
}

std::string without_marked_edits(std::string_view text) {
  std::string reverted;
  for (const std::string& line : split_lines(text)) {
    if (trim(line).ends_with(added_mark)) continue;
    reverted.append(line, line.starts_with(replaced_mark) ? replaced_mark.size() : 0);
  }
  return reverted;
}

std::string toml_quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    if (static_cast<unsigned char>(c) < ' ' || c == '\x7f') {
      quoted += fmt::format("\\u{:04X}", static_cast<int>(c));
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

std::string diff(const std::string& path, const Content& before, const Content& after) {
  const Lines old_lines = split_lines(before.value_or(""));
  const Lines new_lines = split_lines(after.value_or(""));
  std::string out = fmt::format("--- {}\n+++ {}\n", before ? printable(path) : "/dev/null",
                                after ? printable(path) : "/dev/null");
  for (std::size_t b = 0, a = 0; b < old_lines.size() || a < new_lines.size();) {
    const auto [removed, added] = next_agreement(old_lines, b, new_lines, a);
    if (removed + added == 0) {
      ++b;
      ++a;
      continue;
    }
    out += fmt::format("@@ -{} +{} @@\n", hunk_range(b, removed), hunk_range(a, added));
    append_lines(out, '-', old_lines, b, removed);
    append_lines(out, '+', new_lines, a, added);
    b += removed;
    a += added;
  }
  return out;
}

}  // namespace pulld::setup
