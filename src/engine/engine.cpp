#include "pulld/engine/engine.hpp"

#include <algorithm>
#include <random>
#include <thread>
#include <utility>

#include "engine_impl.hpp"
#include "pulld/runtime/private_images.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::engine {

using privacy::Secrecy;
using scheduler::CallerId;

Engine::Impl::Impl(boost::asio::io_context& io, runtime::Runtime& runtime,
                   telemetry::Telemetry& telemetry, config::Settings settings)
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

void Engine::Impl::set_kubelet_connected(bool connected) {
  kubelet_connected_ = connected;
  enable_prefetches();
}

void Engine::Impl::note_removed(const std::string& image_id) {
  runtime_.private_images().note_removed(image_id);
  pre_pulls_.check_images();
}

void Engine::Impl::check_images(
    std::function<void(const std::optional<std::vector<privacy::Image>>&)> done) {
  if (!backend().answers()) return done(std::nullopt);
  runtime_.list_images([this, asked_at = now(), done = std::move(done)](const auto& images) {
    if (images) pre_pulls_.compare_with(*images, asked_at);
    done(images);
  });
}

void Engine::Impl::pause_admissions(Duration duration) {
  paused_until_ = now() + duration;
  apply_pause();
}

void Engine::Impl::reconfigure(config::Settings settings) {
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

void Engine::Impl::shut_down() {
  phase_ = Phase::stopped;
  carry_out_all(scheduler_.shut_down(now()));
  // Before the answers go out, which the pre-pulls would take for refusals.
  pre_pulls_.want({}, false);
  enable_prefetches();
  deliver();
}

std::optional<Duration> Engine::Impl::pause_left() const {
  const Duration left = paused_until_ - now();
  return left > Duration{} ? std::optional{left} : std::nullopt;
}

// The scheduler is paused during a take-over too, but only the operator's pause is shown as one.
std::vector<scheduler::PullStatus> Engine::Impl::status() const {
  std::vector<scheduler::PullStatus> pulls = scheduler_.status(now());
  const int unclaimed = expected_.attempts();
  if (unclaimed == 0) return pulls;
  const std::optional<Duration> pause = pause_left();
  for (scheduler::PullStatus& pull : pulls) {
    if (pull.reason != scheduler::WaitReason::admissions_paused) continue;
    if (!pause) pull.reason = scheduler::WaitReason::pulls_ahead;
    pull.wait = pause.value_or(Duration{});
    pull.ahead += unclaimed;
  }
  return pulls;
}

scheduler::Summary Engine::Impl::summary() const {
  scheduler::Summary summary = scheduler_.summary(now());
  summary.admissions_paused_for = pause_left();
  return summary;
}

telemetry::Warmth Engine::Impl::warmth() const {
  const auto pulls = pre_pulls_.is_pulling() ? status() : std::vector<scheduler::PullStatus>{};
  const WatchLink& link = pod_service_.link();
  return {pre_pulls_.status(pre_pull_images(), pulls, telemetry_.history()),
          {link.is_open(), link.problem(), kubelet_connected_}};
}

int Engine::Impl::private_pulls() const {
  const auto waits = [this](const auto& entry) {
    return entry.second.submission.secrecy == Secrecy::kept && !scheduler_.is_served(entry.first);
  };
  return runtime_.private_images().exposed() +
         static_cast<int>(std::ranges::count_if(callers_.all(), waits));
}

std::vector<std::string> Engine::Impl::pre_pull_images() const {
  return observes_only() ? std::vector<std::string>{} : settings_.pre_pull_images;
}

void Engine::Impl::find_logins(const std::string& image, const std::string& pod_uid,
                               std::function<void(Logins)> done) {
  pod_service_.link().find_logins(image, pod_uid, std::move(done));
}

void Engine::Impl::enable_prefetches() {
  pod_service_.prefetches().enable(phase_ == Phase::running && kubelet_connected_ &&
                                   backend().state.reachable && !observes_only() &&
                                   !expected_.has_attempts());
}

void Engine::Impl::want_own_pulls() {
  if (phase_ == Phase::running) pre_pulls_.want(pre_pull_images(), settings_.pre_pull_for_all_pods);
  enable_prefetches();
}

void Engine::Impl::backend_changed() {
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
