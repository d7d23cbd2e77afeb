#include "pulld/runtime/runtime.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <unordered_map>
#include <utility>

#include "client.hpp"
#include "connection.hpp"
#include "containerd/privacy_store.hpp"
#include "containerd/source.hpp"
#include "crio/short_names.hpp"
#include "crio/source.hpp"
#include "disk.hpp"
#include "images.hpp"
#include "pressure.hpp"
#include "progress_source.hpp"
#include "proto/cri.pb.h"
#include "pulld/config/settings.hpp"
#include "pulld/runtime/classify.hpp"
#include "pulld/runtime/methods.hpp"
#include "pulld/runtime/timer.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::runtime {
namespace {

using privacy::Secrecy;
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
        privacy_{io, client_, connection_.backend()},
        pressure_{std::move(pressure_file)},
        hang_timer_{io} {
    containerd_->set_disk_reserve(settings.scheduling.reserve);
  }

  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  void start(std::function<void()> backend_changed) {
    connection_.start([this, backend_changed = std::move(backend_changed)] {
      telemetry_.set_runtime({.reachable = backend().answers(), .traits = backend().state.traits});
      privacy_.runtime_changed();
      source().runtime_changed();
      backend_changed();
    });
  }

  [[nodiscard]] const Backend& backend() const { return connection_.backend(); }
  Upstream& upstream() { return connection_; }
  Client& client() { return client_; }
  PrivacyStore& privacy() { return privacy_; }
  ProgressSource& containerd() { return *containerd_; }

  std::vector<image::Reference> meanings_of(std::string_view name) {
    if (backend().reads_registries_conf() && image::is_short_name(name))
      return short_names_.resolve(name);
    const auto reference = image::parse_reference(name);
    return reference ? std::vector{*reference} : std::vector<image::Reference>{};
  }

  void start_attempt(PullId pull, const Attempt& attempt, bool from_zero, AttemptDone done) {
    const Ticket ticket{.pull = pull, .number = ++attempts_started_, .epoch = connection_.epoch()};
    running_[pull] = {.number = ticket.number, .attempt = attempt, .done = std::move(done)};
    const bool has_lease = backend().state.traits.can_resume;
    if (!has_lease && !hang_timer_.due()) watch_for_hang();
    ask_guard(ticket, attempt);
    if (has_lease || backend().crio) return prepare(ticket, attempt, from_zero);
    step_done(ticket);
  }

  void stop_attempt(PullId pull) {
    const auto stopped = running_.extract(pull);
    if (!stopped) return;
    if (stopped.mapped().cancel) stopped.mapped().cancel();
    source().attempt_stopped(pull);
    privacy_.guard().end(stopped.mapped().number, !stopped.mapped().unanswered);
  }

  void publish(PullId pull) {
    if (!success_ || success_->ticket.pull != pull || success_->secrecy == Secrecy::kept) return;
    privacy_.guard().publish(success_->ticket.number, success_->image_id);
    success_.reset();
  }

  void release(PullId pull, bool keep_bytes) {
    stop_attempt(pull);
    if (letting_go_) return;
    keep_bytes |= success_ && success_->ticket.pull == pull && success_->secrecy != Secrecy::none;
    // The runtime may have been swapped for the other since the pull began.
    for (ProgressSource* each : {containerd_.get(), crio_.get()}) each->release(pull, keep_bytes);
  }

  std::vector<PullLease> let_go() {
    letting_go_ = true;
    return containerd_->leases();
  }

  Attempt detach(PullId pull) {
    const auto found = running_.find(pull);
    if (found == running_.end()) return {};
    Running& running = found->second;
    // One that is still being adopted moves on as it came.
    if (!running.sent) {
      return {.adopted = std::move(running.attempt.adopted), .answers = running.attempt.answers};
    }
    OpenAttempt::Facts facts{.is_private = running.attempt.secrecy != Secrecy::none};
    source().describe(pull, facts);
    // An attempt that this process has itself adopted stops when the last reference to it goes.
    auto stop = [cancel = std::exchange(running.cancel, nullptr),
                 adopted = std::move(running.attempt.adopted)] {
      if (cancel) cancel();
    };
    const auto open = std::make_shared<OpenAttempt>(std::move(facts), std::move(stop));
    if (running.reply) open->end(*running.reply);
    detached_.emplace(running.number, open);
    return {.adopted = open, .answers = running.attempt.answers};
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
    Attempt attempt;
    AttemptDone done;
    rpc::Cancel cancel;  // Stops the preparation or the call, whichever is under way.
    int steps_left = 2;  // Before it is sent: the source's preparation, and the guard's clearance.
    rpc::Headers headers;
    std::optional<rpc::Reply> reply;  // The runtime's, or pulld's if it is not to be sent.
    bool sent = false;
    bool unanswered = false;  // The runtime may be working on it.
  };

  // An attempt whose callback is running, until it is published.
  struct Success {
    Ticket ticket;
    std::string image_id;
    Secrecy secrecy = Secrecy::none;
  };

  ProgressSource& source() { return backend().crio ? *crio_ : *containerd_; }

  Running* find(const Ticket& ticket) {
    const auto found = running_.find(ticket.pull);
    return found != running_.end() && found->second.number == ticket.number ? &found->second
                                                                            : nullptr;
  }

  void prepare(const Ticket& ticket, const Attempt& attempt, bool from_zero) {
    auto prepared = [this, ticket](const rpc::Status& status, rpc::Headers headers) {
      Running* running = find(ticket);
      if (running == nullptr) return;
      if (!status.ok()) running->reply = rpc::Reply{.status = status};
      running->headers = std::move(headers);
      step_done(ticket);
    };
    running_.at(ticket.pull).cancel =
        source().prepare(ticket.pull, attempt, from_zero, std::move(prepared));
  }

  void ask_guard(const Ticket& ticket, const Attempt& attempt) {
    using Kind = privacy::Clearance::Kind;
    auto cleared = [this, ticket](const privacy::Clearance& clearance) {
      Running& running = *find(ticket);
      if (clearance.kind == Kind::present)
        running.reply = {.body = pull_response(clearance.present_id)};
      if (clearance.kind == Kind::unmarked && !running.reply) {
        running.reply = rpc::failure(rpc::Code::failed_precondition,
                                     "pulld: the runtime cannot keep this image private just now");
      }
      step_done(ticket);
    };
    const bool can_mark = backend().can_keep_private() && !attempt.image.empty();
    if (!can_mark && attempt.secrecy == Secrecy::kept) {
      return cleared({Kind::unmarked});
    }
    privacy_.guard().begin(ticket.number, attempt.image, can_mark ? attempt.secrecy : Secrecy::none,
                           std::move(cleared));
  }

  // Without leases, nothing else is asked of the runtime while it pulls.
  void watch_for_hang() {
    hang_timer_.after(hang_check_period, [this] {
      if (running_.empty()) return;
      connection_.check_health();
      watch_for_hang();
    });
  }

  void step_done(const Ticket& ticket) {
    Running* running = find(ticket);
    if (--running->steps_left > 0) return;
    if (running->reply) {
      return client_.defer([this, ticket, reply = *running->reply] {
        lose_if_away(ticket, reply.status);
        finish(ticket, reply);
      });
    }
    const Attempt& attempt = running->attempt;
    running->sent = running->unanswered = true;
    if (attempt.adopted) {
      return attempt.adopted->await([this, ticket](rpc::Reply reply) {
        client_.defer([this, ticket, reply = std::move(reply)] { replied(ticket, reply); });
      });
    }
    rpc::Headers headers = std::move(running->headers);
    headers.insert(headers.end(), attempt.trace.begin(), attempt.trace.end());
    running->cancel = client_.call(
        {.method = std::string{methods::pull_image}, .headers = std::move(headers)},
        attempt.request, [this, ticket](rpc::Reply reply) { replied(ticket, std::move(reply)); });
  }

  void replied(const Ticket& ticket, rpc::Reply reply) {
    if (const auto detached = detached_.extract(ticket.number)) {
      if (const auto open = detached.mapped().lock()) open->end(std::move(reply));
      return;
    }
    Running* running = find(ticket);
    if (running != nullptr) running->reply = reply;
    if (running != nullptr && running->attempt.adopted) return check_adopted(ticket);
    // This comes first, or the scheduler would send the pull straight back.
    lose_if_away(ticket, reply.status);
    finish(ticket, std::move(reply));
  }

  void lose_if_away(const Ticket& ticket, const rpc::Status& status) {
    if (classify(status).outcome == scheduler::Outcome::runtime_away) {
      connection_.lose(ticket.epoch, status.message);
    }
  }

  // Between the two processes nobody was pulling the image, so either's guard may have removed it.
  void check_adopted(const Ticket& ticket) {
    const Running& running = *find(ticket);
    const rpc::Reply reply = *running.reply;
    if (!reply.status.ok() || !backend().can_keep_private()) return finish(ticket, reply);
    runtime::list_images(client_, [this, ticket, reply](const auto& images) {
      if (find(ticket) == nullptr) return;
      find(ticket)->attempt.answers &=
          images && std::ranges::count(*images, pulled_id(reply.body), &privacy::Image::id) > 0;
      finish(ticket, reply);
    });
  }

  void finish(const Ticket& ticket, rpc::Reply reply) {
    const scheduler::AttemptResult result = classify(reply.status);
    if (find(ticket) == nullptr) return;
    find(ticket)->unanswered &= reply.status.disconnected;
    blame_parts(find(ticket)->attempt.image, reply.status);
    source().attempt_ended(
        ticket.pull, result,
        [this, ticket, reply = std::move(reply)](const auto& whole_result) mutable {
          if (find(ticket) != nullptr) report(ticket, std::move(reply), whole_result);
        });
  }

  void report(const Ticket& ticket, rpc::Reply reply, scheduler::AttemptResult result) {
    const Running ended = std::move(running_.extract(ticket.pull).mapped());
    const std::string image_id = reply.status.ok() ? pulled_id(reply.body) : "";
    if (!ended.attempt.answers || privacy_.guard().disturbed(ticket.number, image_id)) {
      // Like an attempt that lost the runtime, it is sent again at once, and finds its layers.
      reply = rpc::failure(rpc::Code::unavailable,
                           ended.attempt.answers
                               ? "pulld: the image was removed as it arrived"
                               : "pulld: the attempt from before the hand-over must be repeated");
      result.outcome = scheduler::Outcome::runtime_away;
      result.undone = true;
    } else if (reply.status.ok()) {
      success_ = {ticket, image_id, ended.attempt.secrecy};
    }
    ended.done(std::move(reply), result);
    if (success_ && success_->secrecy == Secrecy::none) publish(ticket.pull);
    success_.reset();
    privacy_.guard().end(ticket.number, !ended.unanswered);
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
  PrivacyStore privacy_;
  std::optional<Success> success_;
  ShortNameCache short_names_;
  DiskGauge disk_{client_, connection_.backend()};
  PressureGauge pressure_;
  Timer hang_timer_;
  std::unordered_map<PullId, Running> running_;
  std::uint64_t attempts_started_ = 0;
  bool letting_go_ = false;
  std::unordered_map<std::uint64_t, std::weak_ptr<OpenAttempt>> detached_;  // By Ticket::number.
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

PrivateImages& Runtime::private_images() {
  return impl_->privacy();
}

void Runtime::set_disk_reserve(const scheduler::DiskReserve& reserve) {
  impl_->containerd().set_disk_reserve(reserve);
}

void Runtime::hold_layers(const std::string& image) {
  impl_->containerd().hold_layers(image);
}

void Runtime::let_go_of_layers(const std::string& image) {
  impl_->containerd().let_go_of_layers(image);
}

bool Runtime::has_layers(const std::string& image) {
  return impl_->containerd().has_layers(image);
}

std::vector<image::Reference> Runtime::meanings_of(std::string_view name) {
  return impl_->meanings_of(name);
}

std::vector<PullLease> Runtime::let_go() {
  return impl_->let_go();
}

Attempt Runtime::detach(PullId pull) {
  return impl_->detach(pull);
}

void Runtime::fall_silent() {
  impl_->client().fall_silent();
}

void Runtime::inherit(const std::vector<PullLease>& leases) {
  impl_->containerd().inherit(leases);
}

void Runtime::start_attempt(PullId pull, const Attempt& attempt, bool from_zero, AttemptDone done) {
  impl_->start_attempt(pull, attempt, from_zero, std::move(done));
}

void Runtime::stop_attempt(PullId pull) {
  impl_->stop_attempt(pull);
}

void Runtime::publish(PullId pull) {
  impl_->publish(pull);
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
      question.SerializeAsString(),
      [this, asked_at = Instant::clock::now(), done = std::move(done)](rpc::Reply reply) {
        impl_->privacy().hide(methods::image_status, asked_at, reply.body);
        cri::ImageStatusResponse response;
        const bool found =
            reply.status.ok() && response.ParseFromString(reply.body) && response.has_image();
        done(found ? std::optional{response.image().id()} : std::nullopt);
      });
}

void Runtime::list_images(std::function<void(std::optional<std::vector<privacy::Image>>)> done) {
  auto listed = [this, asked_at = Instant::clock::now(), done = std::move(done)](auto images) {
    const privacy::Guard& guard = impl_->privacy().guard();
    if (images) std::erase_if(*images, [&](const auto& one) { return guard.hides(one, asked_at); });
    done(std::move(images));
  };
  runtime::list_images(impl_->client(), std::move(listed));
}

}  // namespace pulld::runtime
