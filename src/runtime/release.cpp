#include "pulld/runtime/release.hpp"

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <optional>
#include <stdexcept>
#include <utility>

#include "client.hpp"
#include "connection.hpp"
#include "containerd/privacy_store.hpp"
#include "containerd/retention.hpp"
#include "pulld/base/text.hpp"
#include "pulld/config/settings.hpp"

namespace pulld::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration connect_patience = 10s;
constexpr Duration list_patience = 10s;
constexpr Duration deletion_patience = 30s;  // For all together.
constexpr Duration sweep_patience = 45s;     // The guard watches a stopped attempt for 30 s.
constexpr Duration poll_period = 500ms;

// Does one step at a time, and runs the event loop until that is over.
class Release {
 public:
  explicit Release(const config::Settings& settings) : connection_{io_, client_, settings} {}

  std::size_t run(const std::function<void()>& long_wait) {
    if (!connect()) return 0;
    const std::size_t released = delete_leases();
    remove_private_images(long_wait);
    return released;
  }

 private:
  [[nodiscard]] const Backend& backend() const { return connection_.backend(); }

  [[noreturn]] void fail(const std::string& cause) const {
    throw std::runtime_error{
        "the container runtime at " + printable(backend().socket) + " " + cause +
        "; run this again when it is up, or let the leases expire within 24 hours"};
  }

  // False if the runtime has no leases.
  bool connect() {
    connection_.start([] {});
    // Each usual socket gets a turn, as one may be left over from a runtime that is gone.
    const auto is_known = [this] {
      return backend().state.reachable ||
             connection_.epoch() >= config::usual_runtime_sockets.size();
    };
    const Instant until = Instant::clock::now() + connect_patience;
    while (!is_known() && io_.run_one_until(until) > 0) continue;
    if (backend().reads_registries_conf()) return false;
    if (!backend().state.reachable) fail("is down, or does not answer");
    return true;
  }

  std::vector<LeaseInfo> list() {
    std::vector<LeaseInfo> leases;
    const rpc::Status listed = call([&](const Containerd::Done& done) {
      containerd_.list_leases(within(list_patience), [&leases, done](const auto& status, auto all) {
        leases = std::move(all);
        done(status);
      });
    });
    if (!listed.ok() && listed.code != rpc::Code::unimplemented) {
      fail("does not list its leases: " + printable(listed.message));
    }
    return leases;
  }

  std::size_t delete_leases() {
    std::vector<LeaseInfo> leases = list();
    std::erase_if(leases, [](const LeaseInfo& lease) {
      return !is_our_lease(lease.id) ||
             (lease.purpose != LeasePurpose::pull && lease.purpose != LeasePurpose::cleanup);
    });
    const rpc::Deadline deadline = within(deletion_patience);
    for (const LeaseInfo& lease : leases) {
      const rpc::Status deleted = call([&](const Containerd::Done& done) {
        if (&lease != &leases.back()) return containerd_.delete_lease(lease.id, deadline, done);
        containerd_.delete_lease_and_collect(lease.id, deadline, done);
      });
      if (!deleted.ok() && deleted.code != rpc::Code::not_found) {
        fail("does not delete a lease: " + printable(deleted.message));
      }
    }
    return leases.size();
  }

  template <class Start>
  rpc::Status call(Start start) {
    std::optional<rpc::Status> result;
    start([&result](const rpc::Status& status) { result = status; });
    while (!result) io_.run_one();
    return *result;
  }

  // The guard drops each mark by itself, once its image is gone and can no longer arrive.
  void remove_private_images(const std::function<void()>& long_wait) {
    const auto has_marks = [this] {
      return std::ranges::any_of(list(), [](const LeaseInfo& lease) {
        return lease.purpose == LeasePurpose::mark && lease.id.starts_with("pulld-");
      });
    };
    if (!has_marks()) return;
    long_wait();
    privacy_.runtime_changed();
    const Instant until = Instant::clock::now() + sweep_patience;
    while (has_marks()) {
      if (Instant::clock::now() > until) {
        throw std::runtime_error{"the container runtime at " + printable(backend().socket) +
                                 " may still have an image that is private; run this again"};
      }
      io_.run_for(poll_period);
    }
  }

  boost::asio::io_context io_{1};
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> work_{
      io_.get_executor()};
  rpc::Poller poller_{io_};
  Client client_{io_, poller_};
  Containerd containerd_{client_};
  Connection connection_;
  PrivacyStore privacy_{io_, client_, connection_.backend()};
};

}  // namespace

std::size_t release_leases(const config::Settings& settings,
                           const std::function<void()>& long_wait) {
  return Release{settings}.run(long_wait);
}

}  // namespace pulld::runtime
