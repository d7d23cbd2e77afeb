#include "pulld/runtime/runtime.hpp"

#include <chrono>
#include <cstdint>
#include <unordered_map>
#include <utility>

#include "client.hpp"
#include "connection.hpp"
#include "containerd/source.hpp"
#include "crio/short_names.hpp"
#include "crio/source.hpp"
#include "disk.hpp"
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
        containerd_{make_containerd_source(io, client_, connection_.backend(), telemetry)},
        crio_{make_crio_source(io, client_, connection_.backend(),
                               std::bind_front(&Connection::set_sight, &connection_))},
        pressure_{std::move(pressure_file)},
        hang_timer_{io} {}

  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  void start(std::function<void()> backend_changed) {
    connection_.start([this, backend_changed = std::move(backend_changed)] {
      telemetry_.set_runtime({.reachable = backend().answers(), .traits = backend().state.traits});
      source().runtime_changed();
      backend_changed();
    });
  }

  [[nodiscard]] const Backend& backend() const { return connection_.backend(); }
  Upstream& upstream() { return connection_; }
  Client& client() { return client_; }

  std::vector<image::Reference> meanings_of(std::string_view name) {
    if (backend().reads_registries_conf() && image::is_short_name(name))
      return short_names_.resolve(name);
    const auto reference = image::parse_reference(name);
    return reference ? std::vector{*reference} : std::vector<image::Reference>{};
  }

  void start_attempt(PullId pull, const Attempt& attempt, bool from_zero, AttemptDone done) {
    const Ticket ticket{.pull = pull, .number = ++attempts_started_, .epoch = connection_.epoch()};
    running_[pull] = {.number = ticket.number, .image = attempt.image, .done = std::move(done)};
    const bool has_lease = backend().state.traits.can_resume;
    if (!has_lease && !hang_timer_.due()) watch_for_hang();
    if (has_lease || backend().crio) return prepare(ticket, attempt, from_zero);
    send(ticket, attempt, {});
  }

  void stop_attempt(PullId pull) {
    const auto stopped = running_.extract(pull);
    if (stopped && stopped.mapped().cancel) stopped.mapped().cancel();
    if (stopped) source().attempt_stopped(pull);
  }

  void release(PullId pull, bool keep_bytes) {
    stop_attempt(pull);
    // The runtime may have been swapped for the other since the pull began.
    for (ProgressSource* each : {containerd_.get(), crio_.get()}) each->release(pull, keep_bytes);
  }

  void inspect(const std::vector<PullId>& pulls, bool wants_reclaimable, Inspected done) {
    // The disk is read first, or bytes that come meanwhile would count as both used and missing.
    source().inspect(pulls, [this, disk = disk_.read(wants_reclaimable),
                             done = std::move(done)](const auto& progress) {
      done(progress, pressure_.read(Instant::clock::now()), disk);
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
    std::string image;
    AttemptDone done;
    rpc::Cancel cancel;  // Stops the preparation or the call, whichever is under way.
  };

  ProgressSource& source() { return backend().crio ? *crio_ : *containerd_; }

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
        source().prepare(ticket.pull, attempt, from_zero, std::move(prepared));
  }

  // Without leases, nothing else is asked of the runtime while it pulls.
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
    blame_parts(find(ticket)->image, reply.status);
    auto report = [this, ticket, reply = std::move(reply)](const auto& whole_result) mutable {
      if (find(ticket) == nullptr) return;
      running_.extract(ticket.pull).mapped().done(std::move(reply), whole_result);
    };
    source().attempt_ended(ticket.pull, result, std::move(report));
  }

  // containerd's own text gives no hint that one of its settings is the cause.
  void blame_parts(const std::string& image, rpc::Status& status) {
    if (backend().state.traits.part_bytes == 0 || !may_refuse_range(status)) return;
    connection_.note_range_refused(image.substr(0, image.find('/')));
    status.message +=
        " (pulld: the registry seems to refuse Range requests, which containerd sends for every "
        "blob since concurrent_layer_fetch_buffer is set, as by `pullctl setup --fetch-in-parts`)";
  }

  telemetry::Telemetry& telemetry_;
  Client client_;
  Connection connection_;
  std::unique_ptr<ProgressSource> containerd_;
  std::unique_ptr<ProgressSource> crio_;
  ShortNameCache short_names_;
  DiskGauge disk_{client_, connection_.backend()};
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

std::vector<image::Reference> Runtime::meanings_of(std::string_view name) {
  return impl_->meanings_of(name);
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

void Runtime::inspect(const std::vector<PullId>& pulls, bool wants_reclaimable, Inspected done) {
  impl_->inspect(pulls, wants_reclaimable, std::move(done));
}

void Runtime::find_image(const std::string& request,
                         std::function<void(std::optional<std::string>)> done) {
  cri::PullImageRequest pull;
  cri::ImageStatusRequest question;
  if (pull.ParseFromString(request)) {
    question.mutable_image()->set_image(pull.image().image());
    question.mutable_image()->set_runtime_handler(pull.image().runtime_handler());
  }
  impl_->client().call(
      {.method = std::string{methods::image_status}, .deadline = within(presence_patience)},
      question.SerializeAsString(), [done = std::move(done)](const rpc::Reply& reply) {
        cri::ImageStatusResponse response;
        const bool found =
            reply.status.ok() && response.ParseFromString(reply.body) && response.has_image();
        done(found ? std::optional{response.image().id()} : std::nullopt);
      });
}

}  // namespace pulld::runtime
