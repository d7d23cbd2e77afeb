#include "pulld/engine/engine.hpp"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <random>
#include <thread>
#include <utility>
#include <variant>

#include "admission.hpp"
#include "callers.hpp"
#include "expected_callers.hpp"
#include "kept_images.hpp"
#include "pod_service.hpp"
#include "pre_pulls.hpp"
#include "pull_request.hpp"
#include "pulld/base/limits.hpp"
#include "pulld/engine/refusals.hpp"
#include "pulld/runtime/images.hpp"
#include "pulld/runtime/private_images.hpp"
#include "pulld/runtime/timer.hpp"
#include "pulld/scheduler/scheduler.hpp"
#include "pulld/telemetry/telemetry.hpp"
#include "replies.hpp"

namespace pulld::engine {
namespace {

using privacy::Secrecy;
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

bool is_merge(const scheduler::Effect& effect) {
  const auto* event = std::get_if<scheduler::Event>(&effect);
  return event != nullptr && std::holds_alternative<scheduler::event::Merged>(event->what);
}

}  // namespace

class Engine::Impl final : public PodService::Host {
 public:
  Impl(boost::asio::io_context& io, runtime::Runtime& runtime, telemetry::Telemetry& telemetry,
       config::Settings settings)
      : runtime_{runtime},
        telemetry_{telemetry},
        settings_{std::move(settings)},
        scheduler_{settings_.scheduling, static_cast<int>(std::thread::hardware_concurrency()),
                   std::random_device{}()},
        timer_{io},
        pre_pulls_{io, *this, runtime},
        pod_service_{io, *this, runtime, telemetry.history()},
        kept_{io, runtime} {
    scheduler_.number_pulls_after(telemetry_.last_pull_id());
    telemetry_.set_observe_only(observes_only());
    runtime_.start([this] { backend_changed(); });
  }

  CallerId submit(Submission submission, rpc::Respond respond) override {
    const CallerId id{++callers_seen_};
    auto claim =
        submission.prefetch ? ExpectedCallers::Claim{} : expected_.claim(submission.request);
    Admission admission = admit(id, submission, settings_, naming());
    telemetry_.wait_began(id, admission.request, submission.from_cri);
    if (auto refusal = refusal_of(submission, admission)) {
      telemetry_.wait_refused(id, scheduler_.spare_id(), refusal->status.message);
      respond(std::move(*refusal));
      return id;
    }
    scheduler::Request& request = admission.request;
    if (request.by_digest) note_asked_by_digest(admission.name);
    request.already_runs = claim.attempt && backend().state.reachable;
    // The adopted attempt began after this caller first asked, so its tag needs no later one.
    request.by_digest |= claim.served;
    request.pod_priority = pod_service_.pods().priority(request.pod_uid);
    Prefetches::Head head;
    if (!request.prefetch && !request.pod_uid.empty()) {
      head = pod_service_.prefetches().hand_over(request.pod_uid, admission.name);
      request.takes_over = head.caller;
      request.prefetched = head.fetched;
      pod_service_.note_call();
    }
    callers_.add(id, make_caller(std::move(submission), admission, std::move(respond)));
    callers_.find(id)->served_before = claim.served;
    const scheduler::Effects effects = scheduler_.submit(now(), id, request);
    // A pull that others have queued needs an attempt that begins after they asked.
    if (request.already_runs && std::ranges::none_of(effects, is_merge)) {
      adopting_ = {id, std::move(claim)};
    }
    carry_out_all(effects);
    adopting_ = {};
    if (request.already_runs) apply_pause();
    deliver();
    if (head.is_own) withdraw(*head.caller);
    return id;
  }

  void withdraw(CallerId caller) override {
    if (!callers_.take(caller)) return;
    telemetry_.wait_withdrawn(caller);
    apply(scheduler_.withdraw(now(), caller));
  }

  void cancel(const std::vector<CallerId>& callers, bool whole_pods) {
    for (const CallerId id : callers) {
      const Caller* caller = callers_.find(id);
      if (whole_pods && caller != nullptr) pod_service_.cancel_pod(caller->pod_uid);
    }
    apply(scheduler_.dismiss(now(), callers, PullResult::cancelled));
  }

  bool cancel_pre_pull(const std::string& image) {
    return pre_pulls_.cancel(preview({.request = make_pull_request(image)}).name);
  }

  WatchSession& watch() { return pod_service_.link(); }

  void set_kubelet_connected(bool connected) {
    kubelet_connected_ = connected;
    enable_prefetches();
  }

  void note_removed(const std::string& image_id) {
    runtime_.private_images().note_removed(image_id);
    pre_pulls_.check_images();
  }

  void check_images(std::function<void(const std::optional<std::vector<privacy::Image>>&)> done) {
    if (!backend().answers()) return done(std::nullopt);
    runtime_.list_images([this, asked_at = now(), done = std::move(done)](const auto& images) {
      if (images) pre_pulls_.compare_with(*images, asked_at);
      done(images);
    });
  }

  void pause_admissions(Duration duration) {
    paused_until_ = now() + duration;
    apply_pause();
  }

  void reconfigure(config::Settings settings) {
    const bool new_rules = settings.image_policy != settings_.image_policy ||
                           settings.priority_rules != settings_.priority_rules ||
                           settings.outage_fallback_images != settings_.outage_fallback_images ||
                           settings.scheduling.observe_only != observes_only();
    settings_ = std::move(settings);
    runtime_.set_disk_reserve(settings_.scheduling.reserve);
    telemetry_.set_observe_only(observes_only());
    if (new_rules) admit_again();
    // pulld's own pulls leave before it begins to observe, and come only once it schedules again.
    if (observes_only()) want_own_pulls();
    apply(scheduler_.reconfigure(now(), settings_.scheduling));
    if (!observes_only()) want_own_pulls();
  }

  void shut_down() {
    phase_ = Phase::stopped;
    carry_out_all(scheduler_.shut_down(now()));
    // Before the answers go out, which the pre-pulls would take for refusals.
    pre_pulls_.want({}, false);
    enable_prefetches();
    deliver();
  }

  Unfinished let_go() {
    Unfinished left{.leases = runtime_.let_go(),
                    .paused_for = std::max(paused_until_ - now(), Duration{})};
    const auto is_served = [this](const scheduler::Waiter& waiter) {
      return !waiter.prefetch && scheduler_.is_served(waiter.caller);
    };
    for (const scheduler::PullStatus& pull : status()) {
      const auto open = pull.prefetch ? runtime::Attempt{} : runtime_.detach(pull.pull);
      if (!open.adopted) continue;
      const bool answers = open.answers && std::ranges::any_of(pull.waiters, is_served);
      auto& callers = left.running.emplace_back(Unfinished::Pull{open.adopted}).callers;
      for (const scheduler::Waiter& waiter : pull.waiters) {
        const Caller* caller = callers_.find(waiter.caller);
        if (waiter.prefetch || caller == nullptr) continue;
        callers.push_back(
            {caller->request, answers && (is_served(waiter) || caller->served_before)});
      }
    }
    shut_down();
    return left;
  }

  void take_over(Unfinished left) {
    for (runtime::PullLease& lease : left.leases) {
      lease.has_open_attempt = std::ranges::any_of(left.running, [&lease](const auto& pull) {
        return pull.attempt->facts().lease == lease.id;
      });
    }
    runtime_.inherit(left.leases);
    expected_ = ExpectedCallers{std::move(left.running)};
    pause_admissions(left.paused_for);
  }

  void end_take_over() {
    expected_ = {};
    apply_pause();
  }

  std::shared_ptr<const std::string> request_of(CallerId id) {
    const Caller* caller = callers_.find(id);
    return caller == nullptr ? nullptr : caller->request;
  }

  void on_backend_change(std::function<void()> changed) { listener_ = std::move(changed); }

  [[nodiscard]] std::vector<scheduler::PullStatus> status() const override {
    return scheduler_.status(now());
  }
  [[nodiscard]] auto summary() const { return scheduler_.summary(now()); }
  [[nodiscard]] telemetry::Warmth warmth() const {
    const auto pulls = pre_pulls_.is_pulling() ? status() : std::vector<scheduler::PullStatus>{};
    const WatchLink& link = pod_service_.link();
    return {pre_pulls_.status(pre_pull_images(), pulls, telemetry_.history()),
            {link.is_open(), link.problem(), kubelet_connected_}};
  }
  [[nodiscard]] int private_pulls() const {
    const auto waits = [this](const auto& entry) {
      return entry.second.submission.secrecy == Secrecy::kept && !scheduler_.is_served(entry.first);
    };
    return runtime_.private_images().exposed() +
           static_cast<int>(std::ranges::count_if(callers_.all(), waits));
  }
  [[nodiscard]] const runtime::Backend& backend() const { return runtime_.backend(); }
  [[nodiscard]] const std::set<std::string>& asked_by_digest() const { return asked_by_digest_; }
  [[nodiscard]] const config::Settings& settings() const { return settings_; }

 private:
  enum class Phase { awaiting_runtime, running, stopped };

  struct Delivery {
    rpc::Respond respond;
    rpc::Reply reply;
  };

  [[nodiscard]] bool observes_only() const { return settings_.scheduling.observe_only; }
  [[nodiscard]] bool stops_pulls_of_gone_pods() const override { return !observes_only(); }
  [[nodiscard]] std::vector<std::string> pre_pull_images() const {
    return observes_only() ? std::vector<std::string>{} : settings_.pre_pull_images;
  }

  // The attempts that are yet to be adopted count against the limits, so nothing else may start.
  void apply_pause() {
    const Instant held_until =
        expected_.has_attempts() ? now() + std::chrono::minutes{1} : Instant{};
    apply(scheduler_.pause_admissions(now(), std::max(paused_until_, held_until)));
  }

  Naming naming() {
    return {backend().is_containerd, std::bind_front(&runtime::Runtime::meanings_of, &runtime_)};
  }

  std::optional<rpc::Reply> refusal_of(const Submission& submission, const Admission& admission) {
    if (admission.violation) report(*admission.violation, admission.request);
    if (admission.violation && admission.violation->enforced) {
      return refusals::against_policy(*admission.violation);
    }
    if (submission.secrecy != Secrecy::none && phase_ == Phase::running &&
        !backend().can_keep_private()) {
      return refusals::cannot_keep_private();
    }
    return pod_service_.pods().refusal(admission.request.pod_uid, now());
  }

  Caller make_caller(Submission submission, const Admission& admission,
                     rpc::Respond respond) const {
    const auto request = std::make_shared<const std::string>(std::move(submission.request));
    const bool needs_secrecy = admission.request.has_login && submission.secrecy == Secrecy::none;
    runtime::Attempt attempt{
        .image = admission.name,
        .request = request,
        .trace = std::move(submission.trace),
        .pod_namespace = admission.request.pod_namespace,
        .registries = admission.registries,
        .secrecy = needs_secrecy ? Secrecy::until_answered : submission.secrecy};
    // With a namespace, CRI-O would use the single-use login that is meant for the kubelet's call.
    if (submission.prefetch && backend().reads_registries_conf()) {
      attempt.request = std::make_shared<const std::string>(without_sandbox(*request));
      attempt.pod_namespace.clear();
    }
    return {.submission = {.priority = submission.priority,
                           .prefetch = submission.prefetch,
                           .holds_layers = submission.holds_layers,
                           .secrecy = submission.secrecy},
            .request = request,
            .attempt = std::move(attempt),
            .respond = std::move(respond),
            .outage_of = admission.outage_of,
            .priority = admission.request.priority,
            .pod_uid = admission.request.pod_uid};
  }

  void note_asked_by_digest(const std::string& name) {
    if (asked_by_digest_.size() == limits::remembered_digests) asked_by_digest_.clear();
    if (config::is_pinned(settings_, name)) asked_by_digest_.insert(name);
  }

  Admission preview(const Submission& submission) override {
    return admit({}, submission, settings_, naming());
  }

  [[nodiscard]] bool is_wanted(const std::string& name, const std::string* pod_uid) const override {
    const auto wants = [&](CallerId id) { return callers_.at(id).attempt.image == name; };
    if (pod_uid != nullptr) return std::ranges::any_of(callers_.of_pod(*pod_uid), wants);
    return std::ranges::any_of(callers_.all(),
                               [&](const auto& entry) { return wants(entry.first); });
  }

  void find_logins(const std::string& image, const std::string& pod_uid,
                   std::function<void(Logins)> done) override {
    pod_service_.link().find_logins(image, pod_uid, std::move(done));
  }

  void logins_available() override { pre_pulls_.logins_available(); }

  void rank_again(const std::string& pod_uid) override {
    std::vector<scheduler::Ruling> rulings;
    for (const CallerId id : callers_.of_pod(pod_uid)) {
      rulings.push_back({id, callers_.at(id).priority, pod_service_.pods().priority(pod_uid)});
    }
    if (!rulings.empty()) apply(scheduler_.reconsider(now(), rulings));
  }

  // An image that arrived in spite of the stop would be open to all, unless the guard removes it.
  bool dismiss_pod(const std::string& pod_uid) override {
    std::vector<CallerId> callers = callers_.of_pod(pod_uid);
    const auto going_on = std::erase_if(callers, [this](CallerId id) {
      const Caller& caller = callers_.at(id);
      return caller.attempt.secrecy != Secrecy::none && !caller.submission.prefetch &&
             !backend().can_keep_private() && scheduler_.is_finishing(id);
    });
    if (!callers.empty()) apply(scheduler_.dismiss(now(), callers, PullResult::pod_gone));
    return going_on == 0;
  }

  void enable_prefetches() {
    pod_service_.prefetches().enable(phase_ == Phase::running && kubelet_connected_ &&
                                     backend().state.reachable && !observes_only());
  }

  void want_own_pulls() {
    if (phase_ == Phase::running)
      pre_pulls_.want(pre_pull_images(), settings_.pre_pull_for_all_pods);
    enable_prefetches();
  }

  // The scheduler hears of all changes at once, so that no refused pull starts in between.
  void admit_again() {
    std::vector<scheduler::Ruling> rulings;
    for (const auto& entry : callers_.all()) rulings.push_back({entry.first});
    for (scheduler::Ruling& ruling : rulings) {
      Caller& caller = *callers_.find(ruling.caller);
      Submission again = caller.submission;
      again.request = *caller.request;
      const Admission admission = admit(ruling.caller, again, settings_, naming());
      caller.attempt.registries = admission.registries;
      caller.outage_of = admission.outage_of;
      // A reload disturbs no attempt that runs for someone who waits.
      if (!admission.violation || !admission.violation->enforced ||
          (scheduler_.is_served(ruling.caller) && !again.prefetch)) {
        ruling.priority = caller.priority = admission.request.priority;
        ruling.pod_priority = pod_service_.pods().priority(caller.pod_uid);
        continue;
      }
      report(*admission.violation, admission.request);
      telemetry_.wait_refused(ruling.caller, {}, admission.violation->message);
      outbox_.push_back(
          {callers_.take(ruling.caller)->respond, refusals::against_policy(*admission.violation)});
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
    const Caller& caller = callers_.at(start.caller);
    runtime::Attempt attempt = caller.attempt;
    if (adopting_.first == start.caller) adopt(attempt, std::exchange(adopting_, {}).second);
    auto ended = [this, pull = start.pull, request = attempt.request,
                  prefetch = caller.submission.prefetch](rpc::Reply reply,
                                                         const scheduler::AttemptResult& result) {
      if (!reply.status.ok()) {
        telemetry_.attempt_failed(pull, static_cast<int>(reply.status.code), reply.status.message,
                                  credentials_of(*request), prefetch);
      }
      replies_.attempt_ended(pull, std::move(reply), result);
      apply(scheduler_.complete(now(), pull, result));
    };
    runtime_.start_attempt(start.pull, attempt, start.from_zero, std::move(ended));
  }

  // An attempt that was sent for another caller may have used a login that this one lacks.
  static void adopt(runtime::Attempt& attempt, ExpectedCallers::Claim claim) {
    if (!claim.served) {
      attempt.secrecy = claim.attempt->facts().is_private ? Secrecy::kept : Secrecy::none;
    }
    attempt.adopted = std::move(claim.attempt);
    attempt.answers = claim.served;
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
    const Caller* caller = callers_.find(answer.caller);
    if (caller == nullptr) return;
    const bool relayed = answer.result == PullResult::success || answer.result == PullResult::error;
    rpc::Reply reply = relayed ? replies_.last(answer.pull)
                               : refusals::of(answer, settings_.scheduling, backend().socket);
    const auto& registry = caller->outage_of;
    if (registry && replies_.show_outage(answer, *registry)) {
      return fall_back(answer, std::move(reply));
    }
    if (answer.result == PullResult::success) {
      if (caller->submission.holds_layers) kept_.keep(caller->attempt.image);
      // Its attempt may have been secret until now, but only what the caller asked for lasts.
      if (caller->submission.secrecy == Secrecy::none) runtime_.publish(answer.pull);
    }
    telemetry_.wait_answered(answer);
    outbox_.push_back({callers_.take(answer.caller)->respond, std::move(reply)});
  }

  // Answers with the image that is on the node, or else with the error.
  void fall_back(const scheduler::Answer& answer, rpc::Reply error) {
    auto found = [this, answer, reply = std::move(error)](const auto& image_id) mutable {
      auto caller = callers_.take(answer.caller);
      if (!caller) return;
      const bool falls_back = image_id && !image_id->empty() && caller->outage_of;
      if (falls_back) {
        const auto request = parse_pull_request(*caller->attempt.request);
        telemetry_.outage_survived({.pull = answer.pull,
                                    .image = caller->attempt.image,
                                    .image_id = *image_id,
                                    .pod_namespace = request->pod.namespace_name,
                                    .pod_name = request->pod_name});
        reply = {.body = runtime::pull_response(*image_id)};
      }
      telemetry_.wait_answered(answer, falls_back);
      outbox_.push_back({std::move(caller->respond), std::move(reply)});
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
      want_own_pulls();
    }
    enable_prefetches();
    if (listener_) listener_();
  }

  void report(const config::Violation& violation, const scheduler::Request& request) {
    if (request.prefetch) return;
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
  PodService pod_service_;
  KeptImages kept_;
  bool kubelet_connected_ = false;
  Phase phase_ = Phase::awaiting_runtime;
  bool on_crio_ = false;
  std::function<void()> listener_;

  std::uint64_t callers_seen_ = 0;
  Callers callers_;
  Instant paused_until_;  // By the operator.
  ExpectedCallers expected_;
  std::pair<CallerId, ExpectedCallers::Claim> adopting_;  // While that caller is submitted.
  std::set<std::string> asked_by_digest_;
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

void Engine::cancel(const std::vector<CallerId>& callers, bool whole_pods) {
  impl_->cancel(callers, whole_pods);
}

bool Engine::cancel_pre_pull(const std::string& image) {
  return impl_->cancel_pre_pull(image);
}

WatchSession& Engine::watch() {
  return impl_->watch();
}

void Engine::set_kubelet_connected(bool connected) {
  impl_->set_kubelet_connected(connected);
}

void Engine::note_removed(const std::string& image_id) {
  impl_->note_removed(image_id);
}

void Engine::check_images(
    std::function<void(const std::optional<std::vector<privacy::Image>>&)> done) {
  impl_->check_images(std::move(done));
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

Unfinished Engine::let_go() {
  return impl_->let_go();
}

void Engine::take_over(Unfinished unfinished) {
  impl_->take_over(std::move(unfinished));
}

void Engine::end_take_over() {
  impl_->end_take_over();
}

std::shared_ptr<const std::string> Engine::request_of(CallerId caller) {
  return impl_->request_of(caller);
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

telemetry::Warmth Engine::warmth() const {
  return impl_->warmth();
}

int Engine::private_pulls() const {
  return impl_->private_pulls();
}

const runtime::Backend& Engine::backend() const {
  return impl_->backend();
}

const std::set<std::string>& Engine::asked_by_digest() const {
  return impl_->asked_by_digest();
}

const config::Settings& Engine::settings() const {
  return impl_->settings();
}

}  // namespace pulld::engine
