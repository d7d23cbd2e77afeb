#include "disk.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "images.hpp"
#include "proto/cri.pb.h"
#include "pulld/base/limits.hpp"
#include "pulld/runtime/methods.hpp"

namespace pulld::runtime {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr Duration call_patience = 5s;
constexpr Duration reclaimable_lasts = 2s;
// Of an image's files over its download. The runtime tells only the sum of all images' files.
constexpr Bytes most_expansion = 10;

// The folder may not exist yet, or be closed to us; a parent is on the same disk.
std::optional<struct statfs> file_system_of(fs::path path) {
  for (; path.has_relative_path(); path = path.parent_path()) {
    struct statfs usage {};
    if (::statfs(path.c_str(), &usage) == 0) return usage;
  }
  return std::nullopt;
}

bool on_same_disk(const fs::path& one, const fs::path& other) {
  struct stat first {};
  struct stat second {};
  return ::stat(one.c_str(), &first) == 0 && ::stat(other.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev;
}

// Other snapshotters fetch lazily, compress, or have a device of their own.
bool stores_plain_files(const fs::path& snapshots) {
  const auto usage = file_system_of(snapshots);
  const bool plain = usage && (usage->f_type == EXT4_SUPER_MAGIC ||
                               usage->f_type == XFS_SUPER_MAGIC || usage->f_type == TMPFS_MAGIC);
  return plain && (snapshots.extension() == ".overlayfs" || snapshots.extension() == ".native");
}

// An upper bound, since a pull must not be refused that could have had room.
Bytes reclaimable_of(const cri::ListImagesResponse& images,
                     const cri::ListContainersResponse& containers,
                     const cri::ImageFsInfoResponse& usage) {
  const std::set<std::string> in_use = images_in_use(containers);
  const auto bounded = [](std::uint64_t bytes) {
    return static_cast<Bytes>(std::min<std::uint64_t>(bytes, limits::image_bytes));
  };
  const auto is_used = [&in_use](const std::string& name) { return in_use.contains(name); };
  Bytes blobs = 0;
  for (const cri::Image& image : images.images()) {
    if (image.pinned() || is_used(image.id()) || std::ranges::any_of(image.repo_digests(), is_used))
      continue;
    blobs = bounded(blobs + bounded(image.size()));
  }
  const Bytes all_files = usage.image_filesystems().empty()
                              ? 0
                              : bounded(usage.image_filesystems(0).used_bytes().value());
  return blobs + std::clamp(all_files, blobs, most_expansion * blobs);
}

template <class Response, class Then>
void ask(Client& client, std::string_view method, Then then) {
  client.call({.method = std::string{method}, .deadline = within(call_patience)}, std::string{},
              [then = std::move(then)](const rpc::Reply& reply) {
                Response response;
                const bool ok = reply.status.ok() && response.ParseFromString(reply.body);
                then(ok ? std::optional{std::move(response)} : std::nullopt);
              });
}

}  // namespace

scheduler::DiskSpace measure_disk(const std::string& path) {
  const auto usage = file_system_of(path);
  if (!usage) return {};
  const auto bytes = [&usage](fsblkcnt_t blocks) {
    return static_cast<Bytes>(blocks) * usage->f_frsize;
  };
  return {.total = bytes(usage->f_blocks),
          .free = bytes(usage->f_bfree),
          .available = bytes(usage->f_bavail)};
}

scheduler::DiskSpace DiskGauge::read(bool wants_reclaimable) {
  const fs::path snapshots = backend_.image_filesystem;
  scheduler::DiskSpace disk = measure_disk(snapshots);
  if (backend_.crio) {
    const auto temporary = measure_disk(backend_.crio->temporary_dir);
    if (temporary.total > 0) disk.temporary_free = temporary.free;
  } else if (disk.total > 0) {
    disk.holds_blobs =
        on_same_disk(snapshots, snapshots.parent_path() / "io.containerd.content.v1.content");
    disk.holds_files = stores_plain_files(snapshots);
  }
  const Duration age = Instant::clock::now() - reclaimable_at_;
  if (age < reclaimable_lasts) disk.reclaimable = reclaimable_;
  if (wants_reclaimable && age > reclaimable_lasts / 2) ask_reclaimable();
  return disk;
}

void DiskGauge::ask_reclaimable() {
  if (std::exchange(asking_, true)) return;
  ask<cri::ListImagesResponse>(client_, methods::list_images, [this](const auto& images) {
    ask<cri::ImageFsInfoResponse>(client_, methods::image_fs_info, [=, this](const auto& usage) {
      ask<cri::ListContainersResponse>(
          client_, methods::list_containers, [=, this](auto containers) {
            asking_ = false;
            reclaimable_at_ = Instant::clock::now();
            reclaimable_ = images && usage && containers
                               ? std::optional{reclaimable_of(*images, *containers, *usage)}
                               : std::nullopt;
          });
    });
  });
}

}  // namespace pulld::runtime
