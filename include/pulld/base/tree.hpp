#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace pulld {

using Content = std::optional<std::string>;  // Unset: there is no such file.

// A node's files, by the paths that the node knows them by. Symbolic links resolve as they would
// in a chroot, so nothing outside the root is reached. A copy can assume other contents for some
// files, which is how setup sees the node as it was, and as it will be.
class Tree {
 public:
  explicit Tree(const std::string& root, const std::string& live_root = "/");

  // Whether this is the running node, and not an image.
  bool is_live() const { return live_; }

  // Throws std::runtime_error if this is no node's root, or the caller may not change it.
  void require_control() const;

  // Absolute, and without links, "." or "..". The file need not exist.
  std::string resolve(const std::string& path) const;
  // The file's path on the machine that runs setup.
  std::string on_disk(const std::string& path) const;

  Content read(const std::string& path) const;
  bool exists(const std::string& path) const;
  bool is_directory(const std::string& path) const;
  // The paths in a folder, sorted. A missing folder is empty.
  std::vector<std::string> list(const std::string& folder) const;
  // The files in it and in its folders, in the order that the kubelet and pulld read drop-ins.
  // Like them, it follows no link to a folder.
  std::vector<std::string> walk(const std::string& folder) const;

  void assume(const std::string& path, Content content);

 private:
  std::string root_;  // Without a trailing slash.
  bool live_ = false;
  std::map<std::string, Content> assumed_;
};

std::string parent_of(const std::string& path);
std::string name_of(const std::string& path);

}  // namespace pulld
