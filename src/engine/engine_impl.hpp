#pragma once

#include <cstdint>
#include <deque>
#include <utility>

#include "admission.hpp"
#include "callers.hpp"
#include "expected_callers.hpp"
#include "kept_images.hpp"
#include "pod_service.hpp"
#include "pre_pulls.hpp"
#include "pulld/engine/engine.hpp"
#include "pulld/runtime/timer.hpp"
#include "pulld/scheduler/scheduler.hpp"
#include "replies.hpp"

namespace pulld::engine {

// intake.cpp takes callers in and applies the rules to them. effects.cpp carries out what the
// scheduler decides, and hand_over.cpp passes the work on to the next pulld. engine.cpp has the
// rest.
class Engine::Impl final : public PodService::Host {
 public:
  using CallerId = scheduler::CallerId;

  Impl(boost::asio::io_context& io, runtime::Runtime& runtime, telemetry::Telemetry& telemetry,
       config::Settings settings);

  CallerId submit(Submission submission, rpc::Respond respond) override;
  void withdraw(CallerId caller) override;
  void cancel(const std::vector<CallerId>& callers, bool whole_pods);
  bool cancel_pre_pull(const std::string& image);
  WatchSession& watch() { return pod_service_.link(); }
  void set_kubelet_connected(bool connected);
  void note_removed(const std::string& image_id);
  void check_images(std::function<void(const std::optional<std::vector<privacy::Image>>&)> done);
  void pause_admissions(Duration duration);
  void reconfigure(config::Settings settings);
  void shut_down();
  Unfinished let_go();
  void take_over(Unfinished left);
  void end_take_over();
  std::shared_ptr<const std::string> request_of(CallerId id);
  void on_backend_change(std::function<void()> changed) { listener_ = std::move(changed); }

  [[nodiscard]] std::vector<scheduler::PullStatus> status() const override;
  [[nodiscard]] scheduler::Summary summary() const;
  [[nodiscard]] telemetry::Warmth warmth() const;
  [[nodiscard]] int private_pulls() const;
  [[nodiscard]] const runtime::Backend& backend() const { return runtime_.backend(); }
  [[nodiscard]] const std::set<std::string>& asked_by_digest() const { return asked_by_digest_; }
  [[nodiscard]] const config::Settings& settings() const { return settings_; }

 private:
  enum class Phase { awaiting_runtime, running, stopped };

  struct Delivery {
    rpc::Respond respond;
    rpc::Reply reply;
  };

  static Instant now() { return Instant::clock::now(); }
  [[nodiscard]] bool observes_only() const { return settings_.scheduling.observe_only; }
  [[nodiscard]] bool stops_pulls_of_gone_pods() const override { return !observes_only(); }
  [[nodiscard]] std::vector<std::string> pre_pull_images() const;
  void find_logins(const std::string& image, const std::string& pod_uid,
                   std::function<void(Logins)> done) override;
  void logins_available() override { pre_pulls_.logins_available(); }
  void enable_prefetches();
  void want_own_pulls();
  void backend_changed();

  Naming naming();
  std::optional<rpc::Reply> refusal_of(const Submission& submission, const Admission& admission);
  Caller make_caller(Submission submission, const Admission& admission, rpc::Respond respond) const;
  void note_asked_by_digest(const std::string& name);
  Admission preview(const Submission& submission) override;
  [[nodiscard]] bool is_wanted(const std::string& name, const std::string* pod_uid) const override;
  void rank_again(const std::string& pod_uid) override;
  bool dismiss_pod(const std::string& pod_uid) override;
  void admit_again();
  void report(const config::Violation& violation, const scheduler::Request& request);

  void apply(const scheduler::Effects& effects);
  void carry_out_all(const scheduler::Effects& effects);
  void deliver();
  void carry_out(const scheduler::StartAttempt& start);
  void carry_out(const scheduler::StopAttempt& stop);
  void carry_out(const scheduler::Inspect& inspect);
  void carry_out(const scheduler::CheckPresence& check);
  void carry_out(const scheduler::Answer& answer);
  void fall_back(const scheduler::Answer& answer, rpc::Reply error);
  void carry_out(const scheduler::Release& release);
  void carry_out(const scheduler::Event& event);

  void apply_pause();
  [[nodiscard]] std::optional<Duration> pause_left() const;
  static void adopt(runtime::Attempt& attempt, ExpectedCallers::Claim claim);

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

}  // namespace pulld::engine
