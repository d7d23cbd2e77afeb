#include "edits.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <dtl/dtl.hpp>
#include <sstream>
#include <utility>

#include "pulld/base/text.hpp"

namespace pulld::setup {
namespace {

constexpr std::string_view added_mark = "  # added by pullctl setup";
constexpr std::string_view replaced_mark = "# replaced by pullctl setup: ";

using Lines = std::vector<std::string>;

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

bool is_replaced(const std::string& line) {
  return line.starts_with(replaced_mark);
}

bool is_added(const std::string& line) {
  return trim(line).ends_with(added_mark);
}

std::string_view key_of(std::string_view line) {
  return trim(line.substr(0, line.find_first_of(":=")));
}

bool sets_key_of(const Lines& lines, std::string_view replaced) {
  const std::string_view key = key_of(replaced.substr(replaced_mark.size()));
  return std::ranges::any_of(lines, [key](const std::string& line) { return key_of(line) == key; });
}

bool is_table(const std::string& line) {
  return trim(line).starts_with('[');
}

bool says_something(const std::string& line) {
  return !trim(line).empty() && !trim(line).starts_with('#');
}

std::string unmarked(std::string line) {
  return line.erase(line.rfind(added_mark), added_mark.size());
}

// Whether the rest of the file begins with a key of someone else's, which belongs to the table
// above.
bool begins_with_their_key(Lines::const_iterator line, Lines::const_iterator end) {
  const auto next = std::find_if(line, end, [](const std::string& one) {
    return says_something(one) && (is_table(one) || !is_added(one));
  });
  return next != end && !is_table(*next);
}

// The marked lines that have to stay, without the mark: those that someone has edited, and the
// header of each table that holds a key of someone else's.
Lines kept_lines(const Lines& added, const IsOwnLine& is_own_line, bool their_key_follows) {
  Lines kept;
  std::string table;
  for (const std::string& line : added) {
    if (is_table(line)) {
      table = unmarked(line);
    } else if (!is_own_line(trim(line))) {
      if (!table.empty()) kept.push_back(std::exchange(table, {}));
      kept.push_back(unmarked(line));
    }
  }
  if (their_key_follows && !table.empty()) kept.push_back(std::move(table));
  return kept;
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
  const auto trimmed = absl::StripAsciiWhitespace({text.data(), text.size()});
  return {trimmed.data(), trimmed.size()};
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

std::string without_marked_edits(std::string_view text, const IsOwnLine& is_own_line) {
  const Lines lines = split_lines(text);
  std::string reverted;
  for (auto line = lines.begin(); line != lines.end();) {
    const auto added = std::find_if_not(line, lines.end(), is_replaced);
    const auto end = std::find_if_not(added, lines.end(), is_added);
    if (end == line) {
      reverted += *line++;
      continue;
    }
    const Lines kept =
        kept_lines({added, end}, is_own_line, begins_with_their_key(end, lines.end()));
    // Someone who takes the mark off has made the line theirs, too.
    Lines theirs = kept;
    if (end != lines.end() && added == end) theirs.push_back(*end);
    for (const bool superseded = line != added && sets_key_of(theirs, *line); line != added;
         ++line) {
      if (!superseded) reverted.append(*line, replaced_mark.size());
    }
    for (const std::string& edited : kept) reverted += edited;
    line = end;
  }
  return reverted;
}

std::string without_marks(std::string_view text) {
  std::string plain;
  for (const std::string& line : split_lines(text)) {
    if (!is_replaced(line)) plain += is_added(line) ? unmarked(line) : line;
  }
  return plain;
}

std::map<std::string, std::string> marked_settings(std::string_view text) {
  std::map<std::string, std::string> settings;
  for (const std::string& line : split_lines(text)) {
    if (!is_added(line) || is_table(line)) continue;
    const std::string_view key = key_of(line);
    settings.emplace(key.substr(key.rfind('.') + 1), trim(line));
  }
  return settings;
}

std::string toml_quote(std::string_view text) {
  std::ostringstream quoted;
  quoted << toml::toml_formatter{toml::value{std::string{text}},
                                 toml::format_flags::allow_unicode_strings};
  return quoted.str();
}

std::string diff(const std::string& path, const Content& before, const Content& after) {
  const Lines old_lines = split_lines(before.value_or(""));
  const Lines new_lines = split_lines(after.value_or(""));
  std::string out = fmt::format("--- {}\n+++ {}\n", before ? printable(path) : "/dev/null",
                                after ? printable(path) : "/dev/null");
  dtl::Diff<std::string> comparison{old_lines, new_lines};
  comparison.compose();
  const auto steps = comparison.getSes().getSequence();

  // dtl's own hunks always have context lines, so each run of changes is printed here.
  std::size_t old_at = 0;
  std::size_t new_at = 0;
  for (auto step = steps.begin(); step != steps.end(); ++old_at, ++new_at) {
    std::size_t removed = 0;
    std::size_t added = 0;
    for (; step != steps.end() && step->second.type != dtl::SES_COMMON; ++step) {
      ++(step->second.type == dtl::SES_DELETE ? removed : added);
    }
    if (removed + added > 0) {
      out += fmt::format("@@ -{} +{} @@\n", hunk_range(old_at, removed), hunk_range(new_at, added));
      append_lines(out, '-', old_lines, old_at, removed);
      append_lines(out, '+', new_lines, new_at, added);
    }
    old_at += removed;
    new_at += added;
    if (step != steps.end()) ++step;
  }
  return out;
}

}  // namespace pulld::setup
