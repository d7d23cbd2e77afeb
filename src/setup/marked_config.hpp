#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "pulld/base/tree.hpp"

namespace pulld::setup {

// Someone else's config file with setup's marked lines in it, which others may have changed since.
class MarkedConfig {
 public:
  // `written` holds the texts that setup gave the file, and `since` is no earlier than that.
  MarkedConfig(const Tree& node, std::string text, const std::vector<std::string>& written,
               std::filesystem::file_time_type since);

  // The text without setup's lines, except those that others have edited or have come to need.
  std::string reverted() const;
  // Whether others have come to need one of them.
  bool is_relied_on() const { return !relied_on_.empty(); }
  // The keys of the marked lines that someone has edited.
  std::set<std::string> edited_keys() const;
  // Says which of setup's settings stay although they are not edited, and why. Empty if none does.
  std::string what_stays() const;

 private:
  bool is_own_line(std::string_view line) const;

  std::string text_;
  std::vector<std::string> written_lines_;
  std::string relied_on_;  // A folder that containerd reads only through setup's config_path.
};

}  // namespace pulld::setup
