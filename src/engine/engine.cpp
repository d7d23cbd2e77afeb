#include "pulld/engine/engine.hpp"

#include <cstdint>
#include <deque>
#include <random>
#include <thread>
#include <unordered_map>
#include <utility>
#include <variant>

#include "admission.hpp"
#include "pre_pulls.hpp"
#include "presence.hpp"
#include "pull_request.hpp"
#include "pulld/base/limits.hpp"
#include "pulld/engine/refusals.hpp"
#include "pulld/runtime/timer.hpp"
#include "pulld/scheduler/scheduler.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::engine {
namespace {

using scheduler::CallerId;
using scheduler::Outcome;
using scheduler::PullId;
using scheduler::PullResult;

Instant now() {
  return Instant::clock::now();
}

Credentials credentials_of(const std::string& request) {
  const auto parsed = parse_pull_request(request);
  return parsed ? parsed->credentials : Credentials{};
}

}  // namespace

class Engine::Impl {
 public:
  Impl(boost::asio::io_context& io, runtime::Runtime& runtime, telemetry::Telemetry& telemetry,
       config::Settings settings)
      : runtime_{runtime},
        telemetry_{telemetry},
        settings_{std::move(settings)},
        scheduler_{settings_.scheduling, static_cast<int>(std::thread::hardware_concurrency()),
                   std::random_device{}()},
        timer_{io},
        presence_{runtime,
                  [this](PullId pull) { apply(scheduler_.report_presence(now(), pull, true)); }},
        pre_pulls_{io,
                   {.submit = std::bind_front(&Impl::submit, this),
                    .withdraw = std::bind_front(&Impl::withdraw, this)}} {
    runtime_.start([this] { backend_changed(); });
  }

  CallerId submit(Submission submission, Answered answered) {
    const CallerId id{++callers_seen_};
    Admission admission = admit(id, submission, settings_, backend().is_containerd);
    if (admission.violation) report(*admission.violation, admission.request);
    if (admission.violation && admission.violation->enforced) {
      answered(refusals::against_policy(*admission.violation), false);
    } else if (!has_room(submission.request.size(), admission.request.priority)) {
      report_no_room(admission.request);
      answered(refusal(PullResult::queue_full), true);
    } else {
      waiting_bytes_ += submission.request.size();
      runtime::Attempt attempt{
          .image = std::move(admission.name),
          .request = std::make_shared<const std::string>(std::move(submission.request)),
          .trace = std::move(submission.trace)};
      callers_.emplace(id, Caller{std::move(attempt), std::move(answered)});
      apply(scheduler_.submit(now(), id, admission.request));
    }
    return id;
  }

  void withdraw(CallerId caller) {
    if (take(caller)) apply(scheduler_.withdraw(now(), caller));
  }

  void cancel(CallerId caller) { apply(scheduler_.cancel(now(), caller)); }

  void pause_admissions(Duration duration) {
    const Instant from = now();
    apply(scheduler_.pause_admissions(from, from + duration));
  }

  void reconfigure(config::Settings settings) {
    settings_ = std::move(settings);
    apply(scheduler_.reconfigure(now(), settings_.scheduling));
    if (phase_ == Phase::running) pre_pulls_.want(settings_.pre_pull_images);
  }

  void shut_down() {
    phase_ = Phase::stopped;
    carry_out_all(scheduler_.shut_down(now()));
    // Before the answers go out, which the pre-pulls would take for refusals.
    pre_pulls_.want({});
    deliver();
  }

  void on_backend_change(std::function<void()> changed) { listener_ = std::move(changed); }

  [[nodiscard]] auto status() const {
    auto pulls = scheduler_.status(now());
    if (backend().state.hung) {
      for (auto& pull : pulls) pull.reason = scheduler::WaitReason::runtime_away;
    }
    return pulls;
  }

  [[nodiscard]] auto summary() const { return scheduler_.summary(now()); }
  [[nodiscard]] const runtime::Backend& backend() const { return runtime_.backend(); }
  [[nodiscard]] const config::Settings& settings() const { return settings_; }

 private:
  enum class Phase { awaiting_runtime, running, stopped };

  struct Caller {
    runtime::Attempt attempt;
    Answered answered;
  };

  struct LastReply {
    rpc::Reply reply;
    Outcome outcome = Outcome::success;
  };

  struct Delivery {
    Answered answered;
    rpc::Reply reply;
    bool worth_retrying = false;
  };

  // Callers hear only once every effect is carried out, as they may call back in.
  void apply(const scheduler::Effects& effects) {
    carry_out_all(effects);
    deliver();
  }

  void carry_out_all(const scheduler::Effects& effects) {
    for (const scheduler::Effect& effect : effects) {
      std::visit([this](const auto& what) { this->carry_out(what); }, effect);
    }
    const auto wakeup = scheduler_.next_wakeup();
    if (wakeup == timer_.due()) return;
    if (!wakeup) return timer_.cancel();
    timer_.at(*wakeup, [this] { apply(scheduler_.advance(now())); });
  }

  void deliver() {
    if (std::exchange(delivering_, true)) return;
    for (; !outbox_.empty(); outbox_.pop_front()) {
      Delivery& next = outbox_.front();
      next.answered(std::move(next.reply), next.worth_retrying);
    }
    delivering_ = false;
  }

  void carry_out(const scheduler::StartAttempt& start) {
    const runtime::Attempt& attempt = callers_.at(start.caller).attempt;
    auto ended = [this, pull = start.pull, request = attempt.request](
                     rpc::Reply reply, const scheduler::AttemptResult& result) {
      if (!reply.status.ok()) {
        telemetry_.attempt_failed(pull, static_cast<int>(reply.status.code), reply.status.message,
                                  credentials_of(*request));
      }
      last_replies_[pull] = {std::move(reply), result.outcome};
      apply(scheduler_.complete(now(), pull, result));
    };
    runtime_.start_attempt(start.pull, attempt, start.from_zero, std::move(ended));
  }

  void carry_out(const scheduler::StopAttempt& stop) { runtime_.stop_attempt(stop.pull); }

  void carry_out(const scheduler::Inspect& inspect) {
    runtime_.inspect(inspect.pulls, [this](const auto& progress, double pressure) {
      apply(scheduler_.observe(now(), progress, pressure));
    });
  }

  void carry_out(const scheduler::CheckPresence& check) {
    const std::string& image = callers_.at(check.caller).attempt.image;
    if (!image.empty()) presence_.add(check.pull, image);
  }

  void carry_out(const scheduler::Answer& answer) {
    auto caller = take(answer.caller);
    if (!caller) return;
    Delivery& delivery = outbox_.emplace_back(Delivery{.answered = std::move(caller->answered)});
    const auto last = last_replies_.find(answer.pull);
    const bool relayed = answer.result == PullResult::success || answer.result == PullResult::error;
    if (relayed && last != last_replies_.end()) {
      const Outcome outcome = last->second.outcome;
      delivery.reply = last->second.reply;
      delivery.worth_retrying = outcome != Outcome::success && outcome != Outcome::other_error;
    } else {
      delivery.reply = refusal(answer.result);
      delivery.worth_retrying =
          answer.result != PullResult::cancelled && answer.result != PullResult::shutdown;
    }
  }

  void carry_out(const scheduler::Release& release) {
    last_replies_.erase(release.pull);
    presence_.remove(release.pull);
    runtime_.release(release.pull, release.keep_bytes);
  }

  void carry_out(const scheduler::Event& event) { telemetry_.record(event); }

  void backend_changed() {
    apply(scheduler_.set_runtime(now(), backend().state));
    presence_.resume();
    // Not sooner: a pod's pull can join a pre-pull only if both keys are made for one runtime.
    if (phase_ == Phase::awaiting_runtime && backend().state.reachable) {
      phase_ = Phase::running;
      pre_pulls_.want(settings_.pre_pull_images);
    }
    if (listener_) listener_();
  }

  std::optional<Caller> take(CallerId id) {
    auto node = callers_.extract(id);
    if (!node) return std::nullopt;
    waiting_bytes_ -= node.mapped().attempt.request->size();
    return std::move(node.mapped());
  }

  [[nodiscard]] bool has_room(std::size_t bytes, scheduler::Priority priority) const {
    const bool critical = priority == scheduler::Priority::critical;
    return waiting_bytes_ + bytes <=
           limits::waiting_request_bytes + (critical ? limits::critical_reserve_bytes : 0);
  }

  [[nodiscard]] rpc::Reply refusal(PullResult result) const {
    return refusals::of(result, settings_.scheduling, backend().socket);
  }

  void report(const config::Violation& violation, const scheduler::Request& request) {
    telemetry_.policy_violated({.image = request.image,
                                .pod_namespace = request.pod_namespace,
                                .pod_name = request.pod_name,
                                .reason = violation.message,
                                .audit_only = !violation.enforced});
  }

  void report_no_room(const scheduler::Request& request) {
    telemetry_.record({.image = request.image,
                       .registry = request.registry,
                       .pod_namespace = request.pod_namespace,
                       .pod_name = request.pod_name,
                       .priority = request.priority,
                       .what = scheduler::event::Finished{.result = PullResult::queue_full}});
  }

  runtime::Runtime& runtime_;
  telemetry::Telemetry& telemetry_;
  config::Settings settings_;
  scheduler::Scheduler scheduler_;
  runtime::Timer timer_;
  PresenceChecks presence_;
  PrePulls pre_pulls_;
  Phase phase_ = Phase::awaiting_runtime;
  std::function<void()> listener_;

  std::uint64_t callers_seen_ = 0;
  std::unordered_map<CallerId, Caller> callers_;
  std::size_t waiting_bytes_ = 0;  // Of the requests in callers_.
  std::unordered_map<PullId, LastReply> last_replies_;
  std::deque<Delivery> outbox_;
  bool delivering_ = false;
};

Engine::Engine(boost::asio::io_context& io, runtime::Runtime& runtime,
               telemetry::Telemetry& telemetry, config::Settings settings)
    : impl_{std::make_unique<Impl>(io, runtime, telemetry, std::move(settings))} {}

Engine::~Engine() = default;

CallerId Engine::submit(Submission submission, rpc::Respond respond) {
  return impl_->submit(
      std::move(submission),
      [respond = std::move(respond)](rpc::Reply reply, bool) { respond(std::move(reply)); });
}

void Engine::withdraw(CallerId caller) {
  impl_->withdraw(caller);
}

void Engine::cancel(CallerId caller) {
  impl_->cancel(caller);
}

void Engine::pause_admissions(Duration duration) {
  impl_->pause_admissions(duration);
}

void Engine::reconfigure(config::Settings settings) {
  impl_->reconfigure(std::move(settings));
}

void Engine::shut_down() {
  impl_->shut_down();
}

void Engine::on_backend_change(std::function<void()> changed) {
  impl_->on_backend_change(std::move(changed));
}

std::vector<scheduler::PullStatus> Engine::status() const {
  return impl_->status();
}

scheduler::Summary Engine::summary() const {
  return impl_->summary();
}

const runtime::Backend& Engine::backend() const {
  return impl_->backend();
}

const config::Settings& Engine::settings() const {
  return impl_->settings();
}

}  // namespace pulld::engine
