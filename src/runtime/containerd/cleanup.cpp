#include "cleanup.hpp"

#include <chrono>
#include <string_view>
#include <utility>

namespace pulld::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration patience = 1min;

// CRI's image filesystem is the folder of its snapshotter, which containerd names after it.
std::string snapshotter_of(const std::string& image_filesystem) {
  constexpr std::string_view prefix = "/io.containerd.snapshotter.v1.";
  const auto at = image_filesystem.rfind(prefix);
  return at == std::string::npos ? "" : image_filesystem.substr(at + prefix.size());
}

// A step that fails for want of space must not keep the collection from running.
void collect(Containerd& containerd, const Snapshot& snapshot, const Containerd::Done& done) {
  const std::string& lease = snapshot.key;
  const auto prepared = [&containerd, lease, done](const rpc::Status& /*status*/) {
    containerd.delete_lease_and_collect(lease, within(patience), done);
  };
  const auto created = [&containerd, snapshot, prepared](const rpc::Status& /*status*/) {
    containerd.prepare_snapshot(snapshot, snapshot.key, within(patience), prepared);
  };
  containerd.create_lease(lease, LeasePurpose::cleanup, WallTime::clock::now() + 1h,
                          within(patience), created);
}

}  // namespace

void clean_up_snapshots(Containerd& containerd, const std::string& lease,
                        const std::string& image_filesystem, Containerd::Done done) {
  const Snapshot empty{.snapshotter = snapshotter_of(image_filesystem), .key = lease};
  // The first collection frees the blobs, which gives the snapshotter room for the second.
  collect(containerd, empty,
          [&containerd, empty, done = std::move(done)](const rpc::Status& /*status*/) {
            collect(containerd, empty, done);
          });
}

}  // namespace pulld::runtime
