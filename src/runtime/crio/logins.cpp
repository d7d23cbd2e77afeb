#include "logins.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

namespace pulld::runtime {

// The name is "NAMESPACE-HASH.json", with the SHA-256 of the image's repository.
SingleUseLogin::Files SingleUseLogin::list() const {
  constexpr std::size_t after_namespace = 1 + 64 + 5;
  Files files;
  std::error_code error;
  for (std::filesystem::directory_iterator file{auth_dir_, error}, end; !error && file != end;
       file.increment(error)) {
    const std::string name = file->path().filename();
    struct stat info {};
    if (name.size() == pod_namespace_.size() + after_namespace &&
        name.starts_with(pod_namespace_ + '-') && ::stat(file->path().c_str(), &info) == 0) {
      files.emplace(name, info.st_ino);
    }
  }
  return files;
}

void SingleUseLogin::before_attempt() {
  before_ = list();
  used_.clear();
}

void SingleUseLogin::attempt_began() {
  if (before_.empty()) return;
  const Files now = list();
  for (const auto& [name, inode] : std::exchange(before_, {})) {
    const auto found = now.find(name);
    if (found == now.end() || found->second != inode) used_.emplace(name, inode);
  }
}

bool SingleUseLogin::is_missing() const {
  if (used_.empty()) return false;
  const Files now = list();
  return std::ranges::any_of(used_, [&now](const auto& file) { return !now.contains(file.first); });
}

}  // namespace pulld::runtime
