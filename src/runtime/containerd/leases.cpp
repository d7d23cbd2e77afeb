#include "leases.hpp"

#include <algorithm>
#include <chrono>
#include <unordered_set>
#include <utility>

#include "pulld/base/limits.hpp"
#include "pulld/runtime/classify.hpp"
#include "pulld/telemetry/telemetry.hpp"
#include "retention.hpp"

namespace pulld::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration patience = 10s;
// Short, as a call that times out is what sets off the check for a hang.
constexpr Duration creation_patience = 3s;

std::mt19937_64 seeded() {
  std::random_device device;
  std::seed_seq seed{device(), device(), device(), device()};
  return std::mt19937_64{seed};
}

}  // namespace

Leases::Leases(boost::asio::io_context& io, Containerd& containerd, const Backend& backend,
               telemetry::Telemetry& telemetry)
    : containerd_{containerd},
      telemetry_{telemetry},
      random_{seeded()},
      idle_{io, containerd, backend, [this] { report(); }},
      adoption_timer_{io},
      inheritance_timer_{io} {}

void Leases::ensure(scheduler::PullId pull, const std::string& image, Ensured done) {
  Lease& lease = active_[pull];
  const auto is_left_for_it = [like = make_lease_id(image, 0)](const PullLease& left) {
    return !left.has_open_attempt && image_prefix(left.id) == image_prefix(like);
  };
  const auto left = std::ranges::find_if(inherited_, is_left_for_it);
  if (lease.id.empty() && left != inherited_.end()) claim(pull, left->id);
  if (lease.id.empty()) {
    lease.id = make_lease_id(image, random_());
    lease.created_at = WallTime::clock::now();
    idle_.note_in_use(lease.id);
  }
  ++lease.calls;
  report();

  auto created = [this, pull, id = lease.id, done = std::move(done)](const rpc::Status& status) {
    const bool exists = status.ok() || status.code == rpc::Code::already_exists;
    Lease& answered = active_.at(pull);
    --answered.calls;
    if (!is_away(status)) answered.state = exists ? State::held : State::failed;
    retire_if_done(pull);
    done(exists ? rpc::Status{} : status, id);
  };
  containerd_.create_lease(lease.id, LeasePurpose::pull,
                           WallTime::clock::now() + limits::lease_time, within(creation_patience),
                           std::move(created));
}

void Leases::release(scheduler::PullId pull, Disposal disposal) {
  const auto found = active_.find(pull);
  if (found == active_.end()) return;
  found->second.disposal = disposal;
  retire_if_done(pull);
}

// A Delete must not overtake a Create. A Create that failed may still have taken effect.
void Leases::retire_if_done(scheduler::PullId pull) {
  const Lease lease = active_.at(pull);
  if (!lease.disposal || lease.calls > 0) return;
  active_.erase(pull);
  idle_.release(lease.id, lease.created_at, *lease.disposal);
}

void Leases::adopt() {
  adoption_timer_.cancel();
  idle_.review();
  auto listed = [this](const rpc::Status& status, const std::vector<LeaseInfo>& leases) {
    if (status.code == rpc::Code::deadline_exceeded) {
      return adoption_timer_.after(patience, [this] { adopt(); });
    }
    std::unordered_set<std::string_view> in_use;
    for (const auto& entry : active_) in_use.insert(entry.second.id);
    for (const PullLease& lease : inherited_) in_use.insert(lease.id);
    for (const LeaseInfo& lease : leases) {
      if (is_our_lease(lease.id) && !in_use.contains(lease.id)) idle_.adopt(lease);
    }
  };
  containerd_.list_leases(within(patience), std::move(listed));
}

void Leases::inherit(const std::vector<PullLease>& leases) {
  inherited_ = leases;
  if (inherited_.empty()) return;
  inheritance_timer_.after(limits::idle_lease_time, [this] {
    for (const PullLease& lease : std::exchange(inherited_, {})) {
      idle_.note_in_use(lease.id);
      idle_.release(lease.id, lease.created_at, Disposal::keep);
    }
  });
}

void Leases::claim(scheduler::PullId pull, const std::string& id) {
  const auto left = std::ranges::find(inherited_, id, &PullLease::id);
  if (left == inherited_.end()) return;
  active_[pull] = {.id = id, .created_at = left->created_at};
  idle_.note_in_use(id);
  inherited_.erase(left);
  if (inherited_.empty()) inheritance_timer_.cancel();
}

std::vector<PullLease> Leases::in_use() const {
  std::vector<PullLease> leases = inherited_;
  for (const auto& [pull, lease] : active_) leases.push_back({lease.id, lease.created_at});
  return leases;
}

void Leases::clean_up_disk() {
  idle_.clean_up_after_deletions(make_lease_id({}, random_()));
}

const Leases::Lease* Leases::find(scheduler::PullId pull) const {
  const auto found = active_.find(pull);
  return found == active_.end() || found->second.disposal ? nullptr : &found->second;
}

void Leases::report() {
  telemetry_.set_leases(active_.size() + inherited_.size() + idle_.size(), idle_.held());
}

}  // namespace pulld::runtime
