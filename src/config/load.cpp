#include "pulld/config/load.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "pulld/base/files.hpp"
#include "pulld/base/limits.hpp"

namespace pulld::config {
namespace {

namespace fs = std::filesystem;

// Hidden files are editors' locks and backups, or belong to version control.
bool is_hidden(const fs::path& name) {
  return name.native().starts_with('.');
}

// In the kubelet's order: by name, with a folder's files in the place of the folder.
std::vector<fs::path> find_drop_ins(const std::string& folder, Problems& problems) {
  std::vector<fs::path> paths;
  std::error_code error;
  fs::recursive_directory_iterator entry{folder, error};
  if (error == std::errc::no_such_file_or_directory) return paths;
  for (; !error && entry != fs::recursive_directory_iterator{}; entry.increment(error)) {
    std::error_code unreadable;  // The error is reported when the file is read.
    if (is_hidden(entry->path().filename())) {
      entry.disable_recursion_pending();
    } else if (is_drop_in(entry->path().filename()) && !entry->is_directory(unreadable)) {
      paths.push_back(entry->path());
    }
    if (paths.size() > limits::config_drop_ins) {
      problems.push_back({.file = folder,
                          .message = fmt::format("has over {} drop-ins", limits::config_drop_ins)});
      return {};
    }
  }
  if (error) problems.push_back({.file = folder, .message = "cannot list: " + error.message()});
  std::sort(paths.begin(), paths.end());
  return paths;
}

void read_into(std::vector<FileText>& files, const std::string& path, Problems& problems) {
  try {
    files.push_back({path, read_file(path, limits::config_bytes)});
  } catch (const std::system_error& error) {
    problems.push_back(
        {.file = path,
         .message = error.code() == std::errc::file_too_large
                        ? fmt::format("over the limit of {} bytes", limits::config_bytes)
                        : "cannot read: " + error.code().message()});
  }
}

}  // namespace

bool is_drop_in(const std::string& relative_path) {
  const fs::path path{relative_path};
  const std::string extension = path.extension();
  return std::none_of(path.begin(), path.end(), is_hidden) &&
         (extension == ".conf" || extension == ".yaml" || extension == ".yml" ||
          extension == ".json");
}

Loaded load(const Sources& sources) {
  Problems problems;
  std::vector<FileText> files;
  if (sources.file) read_into(files, *sources.file, problems);
  if (sources.drop_in_dir) {
    for (const fs::path& path : find_drop_ins(*sources.drop_in_dir, problems)) {
      read_into(files, path, problems);
    }
  }
  Loaded loaded = parse(files, sources.flags);
  if (problems.empty()) return loaded;
  problems.insert(problems.end(), loaded.problems.begin(), loaded.problems.end());
  return {.problems = std::move(problems)};
}

}  // namespace pulld::config
