#include "idle_leases.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "cleanup.hpp"
#include "disk.hpp"
#include "pulld/base/limits.hpp"
#include "pulld/telemetry/log.hpp"
#include "trim.hpp"

namespace pulld::runtime {
namespace {

namespace log = telemetry::log;
using namespace std::chrono_literals;

constexpr Duration review_period = 5s;
constexpr Duration deletion_patience = 30s;
constexpr std::size_t parallel_deletions = 4;

}  // namespace

IdleLeases::IdleLeases(boost::asio::io_context& io, Containerd& containerd, const Backend& backend,
                       std::function<void()> changed)
    : containerd_{containerd}, backend_{backend}, changed_{std::move(changed)}, timer_{io} {}

void IdleLeases::note_in_use(const std::string& id) {
  ++images_in_use_[std::string{image_prefix(id)}];
}

void IdleLeases::end_use(const std::string& id) {
  const auto image = images_in_use_.find(image_prefix(id));
  if (--image->second == 0) images_in_use_.erase(image);
}

void IdleLeases::hold(const std::string& image) {
  note_in_use(make_lease_id(image, 0));
}

void IdleLeases::let_go(const std::string& image) {
  const std::string like = make_lease_id(image, 0);
  end_use(like);
  // Their idle time begins now, so that a restart of pulld or of a pod finds them.
  for (const std::string& id : of_same_image(like)) kept_.at(id).since = Instant::clock::now();
  settle();
}

bool IdleLeases::keeps(const std::string& image) const {
  return !of_same_image(make_lease_id(image, 0)).empty();
}

void IdleLeases::release(const std::string& id, WallTime created_at, Disposal disposal) {
  end_use(id);
  if (disposal == Disposal::keep) {
    keep(id, created_at);
  } else if (disposal == Disposal::delete_alone || kept_.empty()) {
    queue_deletion(id);
  } else {
    delete_with_related(id, disposal == Disposal::delete_with_related);
  }
  settle();
}

void IdleLeases::adopt(const LeaseInfo& lease) {
  const std::string& id = lease.id;
  if (to_delete_.contains(id) || deleting_.contains(id) || undeletable_.contains(id)) return;
  if (lease.purpose == LeasePurpose::pull) keep(id, lease.created_at);
  if (lease.purpose == LeasePurpose::cleanup && !cleaning_up_) queue_deletion(id);
  settle();
}

// A pull that was just cancelled may still add to its lease, so each lease is trimmed twice.
void IdleLeases::keep(const std::string& id, WallTime created_at) {
  kept_.try_emplace(
      id, IdleLease{.since = Instant::clock::now(), .created_at = created_at, .trims_left = 2});
}

void IdleLeases::delete_with_related(const std::string& id, bool even_if_empty) {
  deleting_.insert(id);
  auto listed = [this, id, even_if_empty](const rpc::Status& /*status*/, const Holdings& holdings) {
    if (even_if_empty || !holdings.empty()) drop_related(id, holdings);
    deleting_.erase(id);
    queue_deletion(id);
    settle();
  };
  containerd_.holdings(id, within(deletion_patience), std::move(listed));
}

void IdleLeases::clean_up_after_deletions(const std::string& id) {
  next_cleanup_ = id;
  settle();
}

void IdleLeases::review() {
  tried_.clear();
  to_delete_.merge(undeletable_);
  measure_ingests();
  settle();
}

std::vector<std::string> IdleLeases::of_same_image(const std::string& id) const {
  std::vector<std::string> ids;
  for (const auto& entry : kept_) {
    if (image_prefix(entry.first) == image_prefix(id)) ids.push_back(entry.first);
  }
  return ids;
}

std::size_t IdleLeases::size() const {
  return kept_.size() + to_delete_.size() + deleting_.size() + undeletable_.size();
}

// A corrupt partial layer fails every pull that resumes it, for as long as any lease holds it.
void IdleLeases::drop_related(const std::string& id, const Holdings& holdings) {
  std::erase_if(kept_, [&](const auto& kept) {
    const auto& use = kept.second.use;
    const auto shared = [&use](const auto& ingest) {
      return use && use->contains(ingest_key(ingest.first));
    };
    const bool related = image_prefix(kept.first) == image_prefix(id) ||
                         std::ranges::any_of(holdings.ingests, shared);
    if (related) queue_deletion(kept.first);
    return related;
  });
}

bool IdleLeases::is_image_in_use(const std::string& id) const {
  return images_in_use_.contains(image_prefix(id));
}

void IdleLeases::settle() {
  const auto space =
      kept_.empty() ? scheduler::DiskSpace{} : measure_disk(backend_.image_filesystem);
  const auto disk =
      space.total > 0 ? std::optional{Disk{space.total, space.available, reserve_}} : std::nullopt;
  const auto in_use = [this](const std::string& id) { return is_image_in_use(id); };
  const Retention retention = decide_retention(kept_, Instant::clock::now(), disk, in_use);
  held_ = retention.held;
  for (const std::string& id : retention.surplus) {
    kept_.erase(id);
    queue_deletion(id);
  }
  if (backend_.state.reachable) {
    delete_some();
    trim_one();
    clean_up_if_due();
  }
  if (kept_.empty() && undeletable_.empty()) {
    timer_.cancel();
  } else if (!timer_.due()) {
    timer_.after(review_period, [this] { review(); });
  }
  changed_();
}

// One that finds no room is adopted after the next reconnect, or expires.
void IdleLeases::queue_deletion(const std::string& id) {
  if (to_delete_.size() + undeletable_.size() < limits::pending_lease_deletions)
    to_delete_.insert(id);
}

void IdleLeases::delete_some() {
  while (!to_delete_.empty() && deleting_.size() < parallel_deletions) {
    const std::string id = *to_delete_.begin();
    deleting_.insert(to_delete_.extract(to_delete_.begin()));
    containerd_.delete_lease(id, within(deletion_patience), [this, id](const rpc::Status& status) {
      deleting_.erase(id);
      const bool gone = status.ok() || status.code == rpc::Code::not_found ||
                        status.code == rpc::Code::unimplemented;
      if (!gone) {
        log::debug("cannot delete a lease yet", {{"lease", id}, {"error", status.message}});
        undeletable_.insert(id);
      }
      settle();
    });
  }
}

void IdleLeases::trim_one() {
  if (trimming_) return;
  for (const auto& [id, lease] : kept_) {
    if (lease.trims_left == 0 || tried_.contains(id) || is_image_in_use(id)) continue;
    trimming_ = true;
    tried_.insert(id);
    auto done = [this, id = id](const rpc::Status& status, DiskUse use) {
      trimming_ = false;
      if (status.ok() || status.code == rpc::Code::not_found) trimmed(id, std::move(use));
      settle();
    };
    return trim_lease(containerd_, id, lease.created_at, std::move(done));
  }
}

void IdleLeases::trimmed(const std::string& id, DiskUse use) {
  const auto found = kept_.find(id);
  if (found == kept_.end()) return;
  IdleLease& lease = found->second;
  --lease.trims_left;
  lease.use = std::move(use);
  if (lease.use->empty()) return;
  // The layers that earlier pulls of the image downloaded are in their leases, and not in this one.
  for (const std::string& earlier : of_same_image(id)) {
    kept_.at(earlier).since = std::max(kept_.at(earlier).since, lease.since);
  }
}

// Another pull may finish or empty a partial layer, which then no longer takes up the disk.
void IdleLeases::measure_ingests() {
  if (kept_.empty() || !backend_.state.reachable || std::exchange(measuring_, true)) return;
  auto listed = [this](const rpc::Status& status, const Ingests& ingests) {
    measuring_ = false;
    if (!status.ok()) return;
    DiskUse sizes;
    for (const auto& [digest, ingest] : ingests) sizes[ingest_key(digest)] = ingest.offset;
    for (auto& [id, lease] : kept_) {
      if (!lease.use || lease.trims_left > 0) continue;
      for (auto& [key, bytes] : *lease.use) {
        if (key.starts_with(ingest_key({}))) bytes = std::min(bytes, sizes[key]);
      }
      std::erase_if(*lease.use, [](const auto& item) { return item.second == 0; });
    }
    settle();
  };
  containerd_.ingests(within(deletion_patience), std::move(listed));
}

void IdleLeases::clean_up_if_due() {
  if (!next_cleanup_ || cleaning_up_ || !deleting_.empty() || !undeletable_.empty()) return;
  cleaning_up_ = true;
  const std::string id = *next_cleanup_;
  next_cleanup_.reset();
  clean_up_snapshots(containerd_, id, backend_.image_filesystem,
                     [this, id](const rpc::Status& status) {
                       cleaning_up_ = false;
                       if (!status.ok()) queue_deletion(id);
                       settle();
                     });
}

}  // namespace pulld::runtime
