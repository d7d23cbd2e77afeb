#include "marked_config.hpp"

#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "edits.hpp"

namespace pulld::setup {
namespace {

namespace fs = std::filesystem;

bool has_new_file_of_others(const Tree& node, const std::string& folder, fs::file_time_type since) {
  return std::ranges::any_of(node.walk(folder), [&](const std::string& path) {
    std::error_code gone;
    return fs::last_write_time(node.on_disk(path), gone) > since && !is_own(node.read(path));
  });
}

}  // namespace

MarkedConfig::MarkedConfig(const Tree& node, std::string text,
                           const std::vector<std::string>& written, fs::file_time_type since)
    : text_{std::move(text)} {
  for (const std::string& version : written) {
    for (const std::string& line : split_lines(version)) written_lines_.emplace_back(trim(line));
  }
  std::string folder;
  if (RE2::PartialMatch(marked_settings(text_)["config_path"], R"re(= "([^"]+)")re", &folder) &&
      has_new_file_of_others(node, folder, since)) {
    relied_on_ = folder;
  }
}

bool MarkedConfig::is_own_line(std::string_view line) const {
  return std::ranges::count(written_lines_, line) > 0;
}

std::string MarkedConfig::reverted() const {
  auto marked = marked_settings(text_);
  const auto revert = [&](bool keeps_format) {
    return without_marked_edits(text_, [&](std::string_view line) {
      return is_own_line(line) && !(is_relied_on() && line == marked["config_path"]) &&
             !(keeps_format && line == marked["version"]);
    });
  };
  // containerd reads a file without a version in its oldest format, and so ignores newer tables.
  const bool sets_anything = RE2::PartialMatch(revert(false), R"((?m)^\s*[^#\s])");
  return revert(sets_anything);
}

std::set<std::string> MarkedConfig::edited_keys() const {
  std::set<std::string> keys;
  for (const auto& [key, line] : marked_settings(text_)) {
    if (!is_own_line(line)) keys.insert(key);
  }
  return keys;
}

std::string MarkedConfig::what_stays() const {
  if (is_relied_on()) {
    return fmt::format("keeps setup's config_path, since others have put files into {}",
                       relied_on_);
  }
  if (!marked_settings(text_).empty()) return "";
  std::vector<std::string> keys;
  for (const auto& [key, line] : marked_settings(absl::StrJoin(written_lines_, "\n"))) {
    if (key != "version" && text_.find(key) != std::string::npos) keys.push_back(key);
  }
  if (keys.empty()) return "";
  return fmt::format("was rewritten without setup's marks, so setup takes its {} for yours",
                     absl::StrJoin(keys, ", "));
}

}  // namespace pulld::setup
