#include "leases.hpp"

#include <chrono>
#include <memory>
#include <unordered_set>
#include <utility>

#include "pulld/runtime/classify.hpp"
#include "pulld/telemetry/log.hpp"
#include "pulld/telemetry/telemetry.hpp"
#include "retention.hpp"

namespace pulld::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration patience = 10s;
// Short, as a call that times out is what sets off the check for a hang.
constexpr Duration creation_patience = 3s;
// Only a backstop, for a pulld that never comes back: a lease's labels cannot be changed.
constexpr Duration lifetime = 24h;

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
      parking_{io, containerd, backend, [this] { report(); }},
      adoption_timer_{io} {}

void Leases::ensure(scheduler::PullId pull, const std::string& image, Ensured done) {
  Lease& lease = active_[pull];
  if (lease.id.empty()) lease.id = make_lease_id(image, random_());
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
  containerd_.create_lease(lease.id, WallTime::clock::now() + lifetime, within(creation_patience),
                           std::move(created));
}

void Leases::release(scheduler::PullId pull, bool keep_bytes) {
  const auto found = active_.find(pull);
  if (found == active_.end()) return;
  found->second.keep_bytes = keep_bytes;
  retire_if_done(pull);
}

// A Delete must not overtake a Create. A Create that failed may still have taken effect.
void Leases::retire_if_done(scheduler::PullId pull) {
  const Lease lease = active_.at(pull);
  if (!lease.keep_bytes || lease.calls > 0) return;
  active_.erase(pull);
  if (*lease.keep_bytes) {
    parking_.park(lease.id);
  } else {
    parking_.discard(lease.id);
  }
}

void Leases::empty_partial_layers(scheduler::PullId pull, std::function<void()> done) {
  const std::string& id = active_.at(pull).id;
  auto listed = [this, id, done = std::move(done)](const rpc::Status& /*status*/, Refs held) {
    // A lease goes on listing the ingest of a layer that another pull has finished.
    auto weighed = [this, id, done, held = std::move(held)](const rpc::Status& /*status*/,
                                                            Refs partial) {
      std::erase_if(partial, [&held](const std::string& ref) { return !held.contains(ref); });
      empty_ingests(partial, id, done);
    };
    containerd_.partial_refs(within(patience), std::move(weighed));
  };
  containerd_.held_refs(id, within(patience), std::move(listed));
}

void Leases::empty_ingests(const Refs& refs, const std::string& id,
                           const std::function<void()>& done) {
  if (refs.empty()) return done();
  const auto left = std::make_shared<std::size_t>(refs.size());
  for (const std::string& ref : refs) {
    containerd_.empty_ingest(
        ref, id, within(patience), [ref, left, done](const rpc::Status& status) {
          const bool taken_over =
              status.code == rpc::Code::unavailable || status.code == rpc::Code::already_exists;
          if (!status.ok() && !taken_over) {
            telemetry::log::warning("cannot empty a partial layer",
                                    {{"ref", ref}, {"error", status.message}});
          }
          if (--*left == 0) done();
        });
  }
}

void Leases::adopt() {
  adoption_timer_.cancel();
  parking_.review();
  auto listed = [this](const rpc::Status& status, const std::vector<std::string>& ids) {
    if (status.code == rpc::Code::deadline_exceeded) {
      return adoption_timer_.after(patience, [this] { adopt(); });
    }
    std::unordered_set<std::string_view> in_use;
    for (const auto& entry : active_) in_use.insert(entry.second.id);
    for (const std::string& id : ids) {
      if (is_our_lease(id) && !in_use.contains(id)) parking_.park(id);
    }
  };
  containerd_.list_leases(within(patience), std::move(listed));
}

void Leases::sweep_disk() {
  parking_.sweep_after_deletions(make_lease_id({}, random_()));
}

const Leases::Lease* Leases::find(scheduler::PullId pull) const {
  const auto found = active_.find(pull);
  return found == active_.end() || found->second.keep_bytes ? nullptr : &found->second;
}

void Leases::report() {
  telemetry_.set_leases(active_.size() + parking_.size(), parking_.held());
}

}  // namespace pulld::runtime
