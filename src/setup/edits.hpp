#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/base/tree.hpp"

// Text that setup writes. Every format it touches has # comments, and they mark what is setup's.
namespace pulld::setup {

// The first line of a file that is wholly setup's.
inline constexpr std::string_view own_header =
    "# Written by `pullctl setup`, and removed by `pullctl setup --undo`.\n";

inline bool is_own(const Content& content) {
  return content && content->starts_with(own_header);
}

// Each with its line end, if it has one.
std::vector<std::string> split_lines(std::string_view text);
std::string_view trim(std::string_view text);

// For other people's files: comments out `replaced` lines from index `at` on, and puts `added`
// after them.
std::string marked_edit(std::string_view text, std::size_t at, std::size_t replaced,
                        const std::vector<std::string>& added);
// Takes marked edits back, and keeps any other change made since, also one to a marked line.
using IsOwnLine = std::function<bool(std::string_view marked_line)>;
std::string without_marked_edits(std::string_view text, const IsOwnLine& is_own_line);
// What a parser sees of the text: the marks and the lines that setup replaced are comments.
std::string without_marks(std::string_view text);
// Each marked line that sets a key, by the last part of the key.
std::map<std::string, std::string> marked_settings(std::string_view text);

// A string in double quotes, as TOML reads it.
std::string toml_quote(std::string_view text);

// A unified diff without context lines, as those could show a registry's password.
std::string diff(const std::string& path, const Content& before, const Content& after);

}  // namespace pulld::setup
