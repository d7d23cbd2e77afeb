#include "pulld/base/tree.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <filesystem>
#include <iterator>
#include <set>
#include <stdexcept>

#include "pulld/base/files.hpp"
#include "pulld/base/units.hpp"

namespace pulld {
namespace {

namespace fs = std::filesystem;

constexpr int most_links = 40;  // As Linux.
constexpr std::size_t largest_file = 16 * mebibyte;

void push_front(std::deque<std::string>& pending, const fs::path& path) {
  const fs::path relative = path.relative_path();
  pending.insert(pending.begin(), relative.begin(), relative.end());
}

}  // namespace

Tree::Tree(const std::string& root, const std::string& live_root) {
  if (!fs::is_directory(root)) throw std::runtime_error("--root " + root + " is not a directory");
  root_ = fs::canonical(root);
  live_ = root_ == fs::canonical(live_root);
  if (root_ == "/") root_.clear();
}

void Tree::require_control() const {
  const std::string folder = on_disk("/etc");
  if (!fs::is_directory(folder)) {
    throw std::runtime_error("there is no " + folder + "; --root takes a node's root folder");
  }
  if (::faccessat(AT_FDCWD, folder.c_str(), W_OK, AT_EACCESS) != 0 && errno == EACCES) {
    throw std::runtime_error(folder + " belongs to another user; run as root");
  }
}

std::string Tree::resolve(const std::string& path) const {
  std::deque<std::string> pending;
  push_front(pending, path);
  std::string resolved;
  for (int links = 0; !pending.empty();) {
    const std::string name = std::move(pending.front());
    pending.pop_front();
    if (name.empty() || name == ".") continue;
    if (name == "..") {
      if (!resolved.empty()) resolved.erase(resolved.rfind('/'));
      continue;
    }
    const fs::path next = fs::path{root_ + resolved + '/'} / name;
    if (!fs::is_symlink(next)) {
      resolved.append("/").append(name);
      continue;
    }
    if (++links > most_links) throw std::runtime_error(path + ": too many symbolic links");
    const fs::path target = fs::read_symlink(next);
    if (target.is_absolute()) resolved.clear();
    push_front(pending, target);
  }
  return resolved.empty() ? "/" : resolved;
}

std::string Tree::on_disk(const std::string& path) const {
  return root_ + resolve(path);
}

Content Tree::read(const std::string& path) const {
  const std::string resolved = resolve(path);
  if (const auto found = assumed_.find(resolved); found != assumed_.end()) return found->second;
  if (resolved == "/dev/null") return "";  // How systemd masks a file.
  const fs::file_status status = fs::status(root_ + resolved);
  if (!fs::exists(status)) return std::nullopt;
  if (!fs::is_regular_file(status)) throw std::runtime_error(path + " is not a regular file");
  return read_file(root_ + resolved, largest_file);
}

bool Tree::exists(const std::string& path) const {
  const std::string resolved = resolve(path);
  const auto found = assumed_.find(resolved);
  return found != assumed_.end() ? found->second.has_value() : fs::exists(root_ + resolved);
}

bool Tree::is_directory(const std::string& path) const {
  return fs::is_directory(on_disk(path));
}

std::vector<std::string> Tree::list(const std::string& folder) const {
  const std::string resolved = resolve(folder);
  std::set<std::string> names;
  if (is_directory(resolved)) {
    for (const auto& entry : fs::directory_iterator{root_ + resolved}) {
      names.insert(entry.path().filename());
    }
  }
  for (const auto& [path, content] : assumed_) {
    if (parent_of(path) != resolved) continue;
    if (content) {
      names.insert(name_of(path));
    } else {
      names.erase(name_of(path));
    }
  }
  std::vector<std::string> paths;
  paths.reserve(names.size());
  for (const std::string& name : names) paths.push_back(fs::path{folder} / name);
  return paths;
}

std::vector<std::string> Tree::walk(const std::string& folder) const {
  std::vector<std::string> files;
  for (const std::string& path : list(folder)) {
    if (!is_directory(path)) {
      files.push_back(path);
    } else if (resolve(path) == resolve(folder) + '/' + name_of(path)) {
      std::ranges::move(walk(path), std::back_inserter(files));
    }
  }
  return files;
}

void Tree::assume(const std::string& path, Content content) {
  assumed_[resolve(path)] = std::move(content);
}

std::string parent_of(const std::string& path) {
  return fs::path{path}.parent_path();
}

std::string name_of(const std::string& path) {
  return fs::path{path}.filename();
}

}  // namespace pulld
