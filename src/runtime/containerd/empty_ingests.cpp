#include "empty_ingests.hpp"

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>

#include "pulld/runtime/timer.hpp"
#include "pulld/telemetry/log.hpp"
#include "when_all.hpp"

namespace pulld::runtime {
namespace {

using namespace std::chrono_literals;

// containerd hashes a partial layer before it lets anyone write to it.
constexpr Duration patience = 1min;
// An attempt that has just ended may hold its ingests open for a moment longer.
constexpr Duration lock_wait = 150ms;
constexpr int lock_retries = 2;

class Emptying : public std::enable_shared_from_this<Emptying> {
 public:
  Emptying(boost::asio::io_context& io, Containerd& containerd, IngestsToEmpty which,
           std::function<void(const Refs&)> done)
      : containerd_{containerd}, which_{std::move(which)}, done_{std::move(done)}, timer_{io} {}

  void start() {
    std::vector<std::string> leases = which_.earlier_leases;
    leases.push_back(which_.lease);
    const auto self = shared_from_this();
    const auto listed = when_all(leases.size() + 1, [self] { self->empty(self->choose()); });
    for (const std::string& lease : leases) {
      containerd_.held_refs(lease, within(patience), [self, listed](const auto&, Refs refs) {
        self->held_.merge(refs);
        listed();
      });
    }
    containerd_.partial_refs(within(patience), [self, listed](const auto&, Refs refs) {
      self->partial_ = std::move(refs);
      listed();
    });
  }

 private:
  // A lease goes on listing the ingest of a layer that another pull has finished, so only those
  // with bytes count. Where a lease names a layer's ingest, one under another name is not ours.
  [[nodiscard]] Refs choose() const {
    std::set<std::string> unopened = which_.layers;
    for (const std::string& ref : held_) unopened.erase(digest_of(ref));
    Refs chosen = partial_;
    std::erase_if(chosen, [&](const std::string& ref) {
      return !held_.contains(ref) && !unopened.contains(digest_of(ref));
    });
    return chosen;
  }

  void empty(const Refs& refs) {
    if (refs.empty()) return done_(emptied_);
    const auto self = shared_from_this();
    const auto answered = when_all(refs.size(), [self] { self->retry_locked(); });
    for (const std::string& ref : refs) {
      containerd_.empty_ingest(ref, which_.lease, within(patience),
                               [self, ref, answered](const rpc::Status& status) {
                                 self->note(ref, status);
                                 answered();
                               });
    }
  }

  void note(const std::string& ref, const rpc::Status& status) {
    if (status.ok()) {
      emptied_.insert(ref);
    } else if (status.code == rpc::Code::unavailable) {
      locked_.insert(ref);
    } else if (status.code != rpc::Code::already_exists) {
      telemetry::log::warning("cannot empty a partial layer",
                              {{"ref", ref}, {"error", status.message}});
    }
  }

  void retry_locked() {
    if (locked_.empty() || retries_left_-- == 0) return done_(emptied_);
    timer_.after(lock_wait,
                 [self = shared_from_this()] { self->empty(std::exchange(self->locked_, {})); });
  }

  Containerd& containerd_;
  IngestsToEmpty which_;
  std::function<void(const Refs&)> done_;
  Timer timer_;
  int retries_left_ = lock_retries;
  Refs held_;
  Refs partial_;
  Refs locked_;
  Refs emptied_;
};

}  // namespace

void empty_ingests(boost::asio::io_context& io, Containerd& containerd, IngestsToEmpty which,
                   std::function<void(const Refs&)> done) {
  std::make_shared<Emptying>(io, containerd, std::move(which), std::move(done))->start();
}

}  // namespace pulld::runtime
