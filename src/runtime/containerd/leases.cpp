#include "leases.hpp"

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
      adoption_timer_{io} {}

void Leases::ensure(scheduler::PullId pull, const std::string& image, Ensured done) {
  Lease& lease = active_[pull];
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
    for (const LeaseInfo& lease : leases) {
      if (is_our_lease(lease.id) && !in_use.contains(lease.id)) idle_.adopt(lease);
    }
  };
  containerd_.list_leases(within(patience), std::move(listed));
}

void Leases::clean_up_disk() {
  idle_.clean_up_after_deletions(make_lease_id({}, random_()));
}

const Leases::Lease* Leases::find(scheduler::PullId pull) const {
  const auto found = active_.find(pull);
  return found == active_.end() || found->second.disposal ? nullptr : &found->second;
}

void Leases::report() {
  telemetry_.set_leases(active_.size() + idle_.size(), idle_.held());
}

}  // namespace pulld::runtime
