#include "pulld/runtime/runtime.hpp"

#include <chrono>
#include <cstdint>
#include <unordered_map>
#include <utility>

#include "client.hpp"
#include "connection.hpp"
#include "containerd/source.hpp"
#include "pressure.hpp"
#include "progress_source.hpp"
#include "proto/cri.pb.h"
#include "pulld/runtime/classify.hpp"
#include "pulld/runtime/methods.hpp"
#include "pulld/runtime/timer.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::runtime {
namespace {

using scheduler::PullId;

constexpr Duration presence_patience = std::chrono::seconds{5};
constexpr Duration hang_check_period = std::chrono::seconds{5};

}  // namespace

class Runtime::Impl {
 public:
  Impl(boost::asio::io_context& io, rpc::Poller& poller, telemetry::Telemetry& telemetry,
       const config::Settings& settings, std::string pressure_file)
      : telemetry_{telemetry},
        client_{io, poller},
        connection_{io, client_, settings},
        source_{make_containerd_source(io, client_, connection_.backend(), telemetry)},
        pressure_{std::move(pressure_file)},
        hang_timer_{io} {}

  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  void start(std::function<void()> backend_changed) {
    connection_.start([this, backend_changed = std::move(backend_changed)] {
      telemetry_.set_runtime({.reachable = backend().answers(), .traits = backend().state.traits});
      source_->runtime_changed();
      backend_changed();
    });
  }

  [[nodiscard]] const Backend& backend() const { return connection_.backend(); }
  Upstream& upstream() { return connection_; }
  Client& client() { return client_; }

  void start_attempt(PullId pull, const Attempt& attempt, bool from_zero, AttemptDone done) {
    const Ticket ticket{.pull = pull, .number = ++attempts_started_, .epoch = connection_.epoch()};
    running_[pull] = {.number = ticket.number, .done = std::move(done)};
    if (backend().state.traits.shows_progress) return prepare(ticket, attempt, from_zero);
    send(ticket, attempt, {});
    if (!hang_timer_.due()) watch_for_hang();
  }

  void stop_attempt(PullId pull) {
    const auto stopped = running_.extract(pull);
    if (stopped && stopped.mapped().cancel) stopped.mapped().cancel();
  }

  void release(PullId pull, bool keep_bytes) {
    stop_attempt(pull);
    source_->release(pull, keep_bytes);
  }

  void inspect(const std::vector<PullId>& pulls, Inspected done) {
    source_->inspect(pulls, [this, done = std::move(done)](const auto& progress) {
      done(progress, pressure_.read(Instant::clock::now()));
    });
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
    rpc::Cancel cancel;  // Stops the preparation or the call, whichever is under way.
  };

  Running* find(const Ticket& ticket) {
    const auto found = running_.find(ticket.pull);
    return found != running_.end() && found->second.number == ticket.number ? &found->second
                                                                            : nullptr;
  }

  void prepare(const Ticket& ticket, const Attempt& attempt, bool from_zero) {
    auto prepared = [this, ticket, attempt](const rpc::Status& status, rpc::Headers headers) {
      if (!status.ok()) return finish(ticket, {.status = status});
      send(ticket, attempt, std::move(headers));
    };
    running_.at(ticket.pull).cancel =
        source_->prepare(ticket.pull, attempt.image, from_zero, std::move(prepared));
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
    const scheduler::AttemptResult result = classify(reply.status);
    // This comes first, or the scheduler would send the pull straight back.
    if (result.outcome == scheduler::Outcome::runtime_away) {
      connection_.lose(ticket.epoch, reply.status.message);
    }
    if (find(ticket) == nullptr) return;
    auto report = [this, ticket, reply = std::move(reply),
                   result = result](std::optional<scheduler::Progress> progress) mutable {
      if (find(ticket) == nullptr) return;
      result.progress = std::move(progress);
      running_.extract(ticket.pull).mapped().done(std::move(reply), result);
    };
    source_->attempt_ended(ticket.pull, result.outcome, std::move(report));
  }

  telemetry::Telemetry& telemetry_;
  Client client_;
  Connection connection_;
  std::unique_ptr<ProgressSource> source_;
  PressureGauge pressure_;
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

void Runtime::start_attempt(PullId pull, const Attempt& attempt, bool from_zero, AttemptDone done) {
  impl_->start_attempt(pull, attempt, from_zero, std::move(done));
}

void Runtime::stop_attempt(PullId pull) {
  impl_->stop_attempt(pull);
}

void Runtime::release(PullId pull, bool keep_bytes) {
  impl_->release(pull, keep_bytes);
}

void Runtime::inspect(const std::vector<PullId>& pulls, Inspected done) {
  impl_->inspect(pulls, std::move(done));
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
