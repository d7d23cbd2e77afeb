#include "writable.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace pulld::setup {
namespace {

std::optional<struct statx> status_of(const Tree& node, const std::string& path) {
  struct statx status {};
  if (::statx(AT_FDCWD, node.on_disk(path).c_str(), 0, STATX_TYPE, &status) != 0) return {};
  return status;
}

bool is_locked(const struct statx& status) {
  return (status.stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND)) != 0;
}

std::optional<std::string> obstacle(const Tree& node, const std::string& path) {
  // A file is replaced by a rename, which fails on both of these.
  if (const auto file = status_of(node, path)) {
    if (is_locked(*file)) return "it is immutable";
    if ((file->stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) return "it is a mount point";
  }
  for (std::string folder = parent_of(node.resolve(path));; folder = parent_of(folder)) {
    const auto status = status_of(node, folder);
    if (!status && folder != "/") continue;
    if (!status || !S_ISDIR(status->stx_mode)) return folder + " is not a folder";
    if (is_locked(*status)) return folder + " is immutable";
    if (::faccessat(AT_FDCWD, node.on_disk(folder).c_str(), W_OK, AT_EACCESS) == 0) return {};
    return fmt::format("{}: {}", folder, std::strerror(errno));
  }
}

}  // namespace

std::optional<std::string> why_unwritable(const Tree& node, const std::string& path) {
  const auto why = obstacle(node, path);
  if (!why) return std::nullopt;
  return fmt::format("{} cannot be written ({})", path, *why);
}

}  // namespace pulld::setup
