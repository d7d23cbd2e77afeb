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
#include "pull_request.hpp"
#include "pulld/engine/refusals.hpp"
#include "pulld/runtime/timer.hpp"
#include "pulld/scheduler/scheduler.hpp"
#include "pulld/telemetry/telemetry.hpp"
#include "replies.hpp"

namespace pulld::engine {
namespace {

using scheduler::CallerId;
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
        pre_pulls_{{.submit = std::bind_front(&Impl::submit, this),
                    .withdraw = std::bind_front(&Impl::withdraw, this)}} {
    runtime_.start([this] { backend_changed(); });
  }

  CallerId submit(Submission submission, rpc::Respond respond) {
    const CallerId id{++callers_seen_};
    Admission admission = admit(id, submission, settings_, naming());
    if (admission.violation) report(*admission.violation, admission.request);
    if (admission.violation && admission.violation->enforced) {
      respond(refusals::against_policy(*admission.violation));
      return id;
    }
    runtime::Attempt attempt{
        .image = std::move(admission.name),
        .request = std::make_shared<const std::string>(std::move(submission.request)),
        .trace = std::move(submission.trace),
        .pod_namespace = admission.request.pod_namespace,
        .registries = admission.registries};
    callers_.emplace(id, Caller{std::move(attempt), submission.priority, std::move(respond),
                                std::move(admission.outage_of)});
    apply(scheduler_.submit(now(), id, admission.request));
    return id;
  }

  void withdraw(CallerId caller) {
    if (callers_.erase(caller) > 0) apply(scheduler_.withdraw(now(), caller));
  }

  void cancel(CallerId caller) { apply(scheduler_.cancel(now(), caller)); }

  void pause_admissions(Duration duration) {
    const Instant from = now();
    apply(scheduler_.pause_admissions(from, from + duration));
  }

  void reconfigure(config::Settings settings) {
    const bool new_rules = settings.image_policy != settings_.image_policy ||
                           settings.priority_rules != settings_.priority_rules ||
                           settings.outage_fallback_images != settings_.outage_fallback_images;
    settings_ = std::move(settings);
    if (new_rules) admit_again();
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

  [[nodiscard]] auto status() const { return scheduler_.status(now()); }
  [[nodiscard]] auto summary() const { return scheduler_.summary(now()); }
  [[nodiscard]] const runtime::Backend& backend() const { return runtime_.backend(); }
  [[nodiscard]] const config::Settings& settings() const { return settings_; }

 private:
  enum class Phase { awaiting_runtime, running, stopped };

  struct Caller {
    runtime::Attempt attempt;
    std::optional<scheduler::Priority> fixed_priority;
    rpc::Respond respond;
    std::optional<std::string> outage_of;  // See Admission.
  };

  struct Delivery {
    rpc::Respond respond;
    rpc::Reply reply;
  };

  Naming naming() {
    return {backend().is_containerd, std::bind_front(&runtime::Runtime::meanings_of, &runtime_)};
  }

  // The scheduler hears of all changes at once, so that no refused pull starts in between.
  void admit_again() {
    std::vector<scheduler::Ruling> rulings;
    for (auto next = callers_.begin(); next != callers_.end();) {
      auto& [id, caller] = *next;
      const Admission admission =
          admit(id, {.request = *caller.attempt.request, .priority = caller.fixed_priority},
                settings_, naming());
      caller.attempt.registries = admission.registries;
      caller.outage_of = admission.outage_of;
      // A reload disturbs no attempt that runs.
      if (!admission.violation || !admission.violation->enforced || scheduler_.is_served(id)) {
        rulings.push_back({id, admission.request.priority});
        ++next;
        continue;
      }
      report(*admission.violation, admission.request);
      rulings.push_back({id, std::nullopt});
      outbox_.push_back(
          {std::move(caller.respond), refusals::against_policy(*admission.violation)});
      next = callers_.erase(next);
    }
    carry_out_all(scheduler_.reconsider(now(), rulings));
  }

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
      next.respond(std::move(next.reply));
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
      replies_.attempt_ended(pull, std::move(reply), result);
      apply(scheduler_.complete(now(), pull, result));
    };
    runtime_.start_attempt(start.pull, attempt, start.from_zero, std::move(ended));
  }

  void carry_out(const scheduler::StopAttempt& stop) { runtime_.stop_attempt(stop.pull); }

  void carry_out(const scheduler::Inspect& inspect) {
    runtime_.inspect(inspect.pulls, inspect.wants_reclaimable,
                     [this](const auto& progress, double pressure, const auto& disk) {
                       apply(scheduler_.observe(now(), progress, pressure, disk));
                     });
  }

  void carry_out(const scheduler::CheckPresence& check) {
    runtime_.find_image(*callers_.at(check.caller).attempt.request,
                        [this, pull = check.pull](const auto& image_id) {
                          apply(scheduler_.report_presence(now(), pull, image_id.has_value()));
                        });
  }

  void carry_out(const scheduler::Answer& answer) {
    const auto caller = callers_.find(answer.caller);
    if (caller == callers_.end()) return;
    const bool relayed = answer.result == PullResult::success || answer.result == PullResult::error;
    rpc::Reply reply = relayed ? replies_.last(answer.pull)
                               : refusals::of(answer, settings_.scheduling, backend().socket);
    const auto& registry = caller->second.outage_of;
    if (registry && replies_.show_outage(answer, *registry)) {
      return fall_back(answer, std::move(reply));
    }
    outbox_.push_back({std::move(caller->second.respond), std::move(reply)});
    callers_.erase(caller);
  }

  // Answers with the image that is on the node, or else with the error.
  void fall_back(const scheduler::Answer& answer, rpc::Reply error) {
    auto found = [this, answer, reply = std::move(error)](const auto& image_id) mutable {
      auto caller = callers_.extract(answer.caller);
      if (!caller) return;
      if (image_id && !image_id->empty() && caller.mapped().outage_of) {
        const auto request = parse_pull_request(*caller.mapped().attempt.request);
        telemetry_.outage_survived({.pull = answer.pull,
                                    .image = caller.mapped().attempt.image,
                                    .image_id = *image_id,
                                    .pod_namespace = request->pod.namespace_name,
                                    .pod_name = request->pod_name});
        reply = {.body = pull_response(*image_id)};
      }
      outbox_.push_back({std::move(caller.mapped().respond), std::move(reply)});
      deliver();
    };
    runtime_.find_image(*callers_.at(answer.caller).attempt.request, std::move(found));
  }

  void carry_out(const scheduler::Release& release) {
    replies_.forget(release.pull);
    runtime_.release(release.pull, release.keep_bytes);
  }

  void carry_out(const scheduler::Event& event) {
    replies_.note(event);
    telemetry_.record(event);
  }

  void backend_changed() {
    // Callers that came before the runtime did may have short names, which CRI-O reads its own way.
    const bool on_crio = backend().reads_registries_conf();
    if (std::exchange(on_crio_, on_crio) != on_crio) admit_again();
    apply(scheduler_.set_runtime(now(), backend().state));
    // Not sooner: a pod's pull can join a pre-pull only if both keys are made for one runtime.
    if (phase_ == Phase::awaiting_runtime && backend().state.reachable) {
      phase_ = Phase::running;
      pre_pulls_.want(settings_.pre_pull_images);
    }
    if (listener_) listener_();
  }

  void report(const config::Violation& violation, const scheduler::Request& request) {
    telemetry_.policy_violated({.image = request.image,
                                .pod_namespace = request.pod_namespace,
                                .pod_name = request.pod_name,
                                .reason = violation.message,
                                .audit_only = !violation.enforced});
  }

  runtime::Runtime& runtime_;
  telemetry::Telemetry& telemetry_;
  config::Settings settings_;
  scheduler::Scheduler scheduler_;
  runtime::Timer timer_;
  PrePulls pre_pulls_;
  Phase phase_ = Phase::awaiting_runtime;
  bool on_crio_ = false;
  std::function<void()> listener_;

  std::uint64_t callers_seen_ = 0;
  std::unordered_map<CallerId, Caller> callers_;
  Replies replies_;
  std::deque<Delivery> outbox_;
  bool delivering_ = false;
};

Engine::Engine(boost::asio::io_context& io, runtime::Runtime& runtime,
               telemetry::Telemetry& telemetry, config::Settings settings)
    : impl_{std::make_unique<Impl>(io, runtime, telemetry, std::move(settings))} {}

Engine::~Engine() = default;

CallerId Engine::submit(Submission submission, rpc::Respond respond) {
  return impl_->submit(std::move(submission), std::move(respond));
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
