#include "trim.hpp"

#include <chrono>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

namespace pulld::runtime {
namespace {

constexpr Duration patience = std::chrono::minutes{1};

// It makes one call at a time, as nobody waits for it.
class Trim : public std::enable_shared_from_this<Trim> {
 public:
  Trim(Containerd& containerd, std::string lease, WallTime created_at, Holdings holdings,
       Containerd::Got<DiskUse> done)
      : containerd_{containerd},
        lease_{std::move(lease)},
        created_at_{created_at},
        left_{std::move(holdings)},
        done_{std::move(done)} {}

  void next() {
    if (!left_.ingests.empty()) return measure_ingests();
    if (!left_.blobs.empty()) return look_up(left_.blobs.extract(left_.blobs.begin()).value());
    choose();
    delete_next();
  }

 private:
  void measure_ingests() {
    containerd_.ingests(within(patience), [self = shared_from_this()](const rpc::Status& status,
                                                                      const Ingests& ingests) {
      if (!status.ok()) return self->done_(status, {});
      for (const auto& held : std::exchange(self->left_.ingests, {})) {
        const auto ingest = ingests.find(held.first);
        if (ingest == ingests.end() || ingest->second.offset == 0) continue;
        self->use_[ingest_key(held.first)] = ingest->second.offset;
      }
      self->next();
    });
  }

  void look_up(const std::string& digest) {
    auto learn = [self = shared_from_this(), digest](const rpc::Status& status, BlobInfo info) {
      if (status.ok()) {
        self->blobs_[digest] = std::move(info);
      } else if (status.code != rpc::Code::not_found) {
        return self->done_(status, {});
      }
      self->next();
    };
    containerd_.blob_info(digest, within(patience), std::move(learn));
  }

  void choose() {
    // A config comes to refer to the image's snapshots when any pull of the image succeeds.
    std::set<std::string> configs;
    for (const auto& blob : blobs_) configs.insert(blob.second.config);
    for (const auto& [digest, info] : blobs_) {
      if (info.has_references || configs.contains(digest) || info.created_at < created_at_) {
        unwanted_.push_back({"content", digest});
      } else {
        use_["blob " + digest] = info.size;
      }
    }
    for (const Snapshot& snapshot : left_.snapshots) {
      unwanted_.push_back({"snapshots/" + snapshot.snapshotter, snapshot.key});
    }
    for (const std::string& image : left_.images) unwanted_.push_back({"images", image});
  }

  void delete_next() {
    // A lease with nothing to keep is deleted whole.
    if (unwanted_.empty() || use_.empty()) return done_({}, std::move(use_));
    containerd_.delete_resource(lease_, unwanted_.back(), within(patience),
                                [self = shared_from_this()](const rpc::Status& status) {
                                  if (!status.ok()) return self->done_(status, {});
                                  self->unwanted_.pop_back();
                                  self->delete_next();
                                });
  }

  Containerd& containerd_;
  std::string lease_;
  WallTime created_at_;
  Holdings left_;
  Containerd::Got<DiskUse> done_;
  std::map<std::string, BlobInfo> blobs_;
  std::vector<Resource> unwanted_;
  DiskUse use_;
};

}  // namespace

void trim_lease(Containerd& containerd, const std::string& lease, WallTime created_at,
                Containerd::Got<DiskUse> done) {
  auto listed = [&containerd, lease, created_at, done = std::move(done)](const rpc::Status& status,
                                                                         Holdings held) {
    if (!status.ok()) return done(status, {});
    std::make_shared<Trim>(containerd, lease, created_at, std::move(held), done)->next();
  };
  containerd.holdings(lease, within(patience), std::move(listed));
}

}  // namespace pulld::runtime
