#include "pulld/runtime/runtime.hpp"

#include <chrono>
#include <cstdint>
#include <unordered_map>
#include <utility>

#include "client.hpp"
#include "connection.hpp"
#include "containerd.hpp"
#include "inspector.hpp"
#include "leases.hpp"
#include "proto/cri.pb.h"
#include "pulld/runtime/classify.hpp"
#include "pulld/runtime/methods.hpp"
#include "pulld/runtime/timer.hpp"
#include "pulld/telemetry/log.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::runtime {
namespace {

using scheduler::PullId;

constexpr Duration presence_patience = std::chrono::seconds{5};
constexpr Duration hang_check_period = std::chrono::seconds{5};
// Enough to learn whether the whole runtime hangs, or only its leases.
constexpr int lease_tries = 4;

}  // namespace

class Runtime::Impl {
 public:
  Impl(boost::asio::io_context& io, rpc::Poller& poller, telemetry::Telemetry& telemetry,
       const config::Settings& settings, std::string pressure_file)
      : telemetry_{telemetry},
        client_{io, poller},
        connection_{io, client_, settings},
        leases_{io, containerd_, connection_.backend(), telemetry},
        inspector_{client_, leases_, std::move(pressure_file)},
        hang_timer_{io} {}

  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  void start(std::function<void()> backend_changed) {
    connection_.start([this, backend_changed = std::move(backend_changed)] {
      telemetry_.set_runtime({.reachable = backend().answers(), .traits = backend().state.traits});
      inspector_.runtime_changed(backend());
      if (backend().answers() && backend().has_leases) leases_.adopt();
      backend_changed();
    });
  }

  [[nodiscard]] const Backend& backend() const { return connection_.backend(); }
  Upstream& upstream() { return connection_; }
  Client& client() { return client_; }
  Inspector& inspector() { return inspector_; }

  void start_attempt(PullId pull, const Attempt& attempt, AttemptDone done) {
    const Ticket ticket{.pull = pull, .number = ++attempts_started_, .epoch = connection_.epoch()};
    running_[pull] = {.number = ticket.number, .done = std::move(done)};
    if (backend().state.traits.shows_progress) return send_leased(ticket, attempt, 1);
    send(ticket, attempt, {});
    if (!hang_timer_.due()) watch_for_hang();
  }

  void stop_attempt(PullId pull) {
    const auto stopped = running_.extract(pull);
    if (stopped && stopped.mapped().cancel) stopped.mapped().cancel();
  }

  void release(PullId pull, bool keep_bytes) {
    stop_attempt(pull);
    inspector_.forget(pull);
    leases_.release(pull, keep_bytes);
  }

 private:
  // Names one attempt, which may have been stopped by the time that a reply comes.
  struct Ticket {
    PullId pull;
    std::uint64_t number;
    std::uint64_t epoch;
  };

  struct Running {
    std::uint64_t number = 0;
    AttemptDone done;
    rpc::Cancel cancel;  // Empty while the lease is being created.
  };

  Running* find(const Ticket& ticket) {
    const auto found = running_.find(ticket.pull);
    return found != running_.end() && found->second.number == ticket.number ? &found->second
                                                                            : nullptr;
  }

  void send_leased(const Ticket& ticket, const Attempt& attempt, int tries) {
    auto leased = [this, ticket, attempt, tries](const rpc::Status& status,
                                                 const std::string& lease) {
      if (status.ok()) return send(ticket, attempt, lease_header(lease));
      if (is_away(status)) return finish(ticket, {.status = status});
      if (find(ticket) == nullptr) return;
      if (status.code == rpc::Code::deadline_exceeded &&
          (tries < lease_tries || backend().state.hung)) {
        return send_leased(ticket, attempt, tries + 1);
      }
      telemetry::log::warning(
          "cannot create a lease, so this attempt shows no progress",
          {{"pull", static_cast<std::uint64_t>(ticket.pull)}, {"error", status.message}});
      send(ticket, attempt, {});
    };
    leases_.ensure(ticket.pull, attempt.image, std::move(leased));
  }

  // Without progress data, nothing else is asked of the runtime while it pulls.
  void watch_for_hang() {
    hang_timer_.after(hang_check_period, [this] {
      if (running_.empty()) return;
      connection_.check_health();
      watch_for_hang();
    });
  }

  void send(const Ticket& ticket, const Attempt& attempt, rpc::Headers headers) {
    Running* running = find(ticket);
    if (running == nullptr) return;
    headers.insert(headers.end(), attempt.trace.begin(), attempt.trace.end());
    running->cancel = client_.call(
        {.method = std::string{methods::pull_image}, .headers = std::move(headers)},
        attempt.request, [this, ticket](rpc::Reply reply) { finish(ticket, std::move(reply)); });
  }

  void finish(const Ticket& ticket, rpc::Reply reply) {
    const scheduler::Outcome outcome = classify(reply.status);
    // First, or the scheduler would send the pull straight back.
    if (outcome == scheduler::Outcome::runtime_away)
      connection_.lose(ticket.epoch, reply.status.message);
    if (find(ticket) == nullptr) return;
    if (outcome != scheduler::Outcome::bad_range) return report(ticket, std::move(reply), outcome);
    // Without a lease the partial layers are the runtime's own, and would fail a retry as well.
    if (leases_.find(ticket.pull) == nullptr) {
      return report(ticket, std::move(reply), scheduler::Outcome::other_error);
    }
    leases_.empty_partial_layers(ticket.pull, [this, ticket, reply = std::move(reply), outcome] {
      if (find(ticket) != nullptr) report(ticket, reply, outcome);
    });
  }

  void report(const Ticket& ticket, rpc::Reply reply, scheduler::Outcome outcome) {
    const bool disk_filled = backend().state.traits.shows_progress && is_disk_full(reply.status);
    running_.extract(ticket.pull).mapped().done(std::move(reply), {.outcome = outcome});
    // Last, so that the pull's own lease is on its way out.
    if (disk_filled) leases_.sweep_disk();
  }

  telemetry::Telemetry& telemetry_;
  Client client_;
  Containerd containerd_{client_};
  Connection connection_;
  Leases leases_;
  Inspector inspector_;
  Timer hang_timer_;
  std::unordered_map<PullId, Running> running_;
  std::uint64_t attempts_started_ = 0;
};

Runtime::Runtime(boost::asio::io_context& io, rpc::Poller& poller, telemetry::Telemetry& telemetry,
                 const config::Settings& settings, std::string pressure_file)
    : impl_{std::make_unique<Impl>(io, poller, telemetry, settings, std::move(pressure_file))} {}

Runtime::~Runtime() = default;

void Runtime::start(std::function<void()> backend_changed) {
  impl_->start(std::move(backend_changed));
}

const Backend& Runtime::backend() const {
  return impl_->backend();
}

Upstream& Runtime::upstream() {
  return impl_->upstream();
}

void Runtime::start_attempt(PullId pull, const Attempt& attempt, bool /*from_zero*/,
                            AttemptDone done) {
  impl_->start_attempt(pull, attempt, std::move(done));
}

void Runtime::stop_attempt(PullId pull) {
  impl_->stop_attempt(pull);
}

void Runtime::release(PullId pull, bool keep_bytes) {
  impl_->release(pull, keep_bytes);
}

void Runtime::inspect(const std::vector<PullId>& pulls, Inspected done) {
  impl_->inspector().inspect(pulls, std::move(done));
}

void Runtime::check_presence(const std::string& image, std::function<void(bool)> done) {
  cri::ImageStatusRequest request;
  request.mutable_image()->set_image(image);
  impl_->client().call(
      {.method = std::string{methods::image_status}, .deadline = within(presence_patience)},
      request.SerializeAsString(), [done = std::move(done)](const rpc::Reply& reply) {
        cri::ImageStatusResponse response;
        done(reply.status.ok() && response.ParseFromString(reply.body) && response.has_image());
      });
}

}  // namespace pulld::runtime
