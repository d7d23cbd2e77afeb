// How callers come, change and leave.

#include <algorithm>
#include <utility>

#include "engine_impl.hpp"
#include "pull_request.hpp"
#include "pulld/base/limits.hpp"
#include "pulld/engine/refusals.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::engine {

using privacy::Secrecy;
using scheduler::PullResult;

scheduler::CallerId Engine::Impl::submit(Submission submission, rpc::Respond respond) {
  const CallerId id{++callers_seen_};
  auto claim = submission.prefetch ? ExpectedCallers::Claim{} : expected_.claim(submission.request);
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
  if (request.already_runs) adopting_ = {id, std::move(claim)};
  carry_out_all(effects);
  adopting_ = {};
  if (request.already_runs) apply_pause();
  deliver();
  if (head.is_own) withdraw(*head.caller);
  return id;
}

void Engine::Impl::withdraw(CallerId caller) {
  if (!callers_.take(caller)) return;
  telemetry_.wait_withdrawn(caller);
  apply(scheduler_.withdraw(now(), caller));
}

void Engine::Impl::cancel(const std::vector<CallerId>& callers, bool whole_pods) {
  for (const CallerId id : callers) {
    const Caller* caller = callers_.find(id);
    if (whole_pods && caller != nullptr) pod_service_.cancel_pod(caller->pod_uid);
  }
  apply(scheduler_.dismiss(now(), callers, PullResult::cancelled));
}

bool Engine::Impl::cancel_pre_pull(const std::string& image) {
  return pre_pulls_.cancel(preview({.request = make_pull_request(image)}).name);
}

std::shared_ptr<const std::string> Engine::Impl::request_of(CallerId id) {
  const Caller* caller = callers_.find(id);
  return caller == nullptr ? nullptr : caller->request;
}

Naming Engine::Impl::naming() {
  return {backend().is_containerd, std::bind_front(&runtime::Runtime::meanings_of, &runtime_)};
}

std::optional<rpc::Reply> Engine::Impl::refusal_of(const Submission& submission,
                                                   const Admission& admission) {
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

Caller Engine::Impl::make_caller(Submission submission, const Admission& admission,
                                 rpc::Respond respond) const {
  const auto request = std::make_shared<const std::string>(std::move(submission.request));
  const bool needs_secrecy = admission.request.has_login && submission.secrecy == Secrecy::none;
  runtime::Attempt attempt{.image = admission.name,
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

void Engine::Impl::note_asked_by_digest(const std::string& name) {
  if (asked_by_digest_.size() == limits::remembered_digests) asked_by_digest_.clear();
  if (config::is_pinned(settings_, name)) asked_by_digest_.insert(name);
}

Admission Engine::Impl::preview(const Submission& submission) {
  return admit({}, submission, settings_, naming());
}

bool Engine::Impl::is_wanted(const std::string& name, const std::string* pod_uid) const {
  const auto wants = [&](CallerId id) { return callers_.at(id).attempt.image == name; };
  if (pod_uid != nullptr) return std::ranges::any_of(callers_.of_pod(*pod_uid), wants);
  return std::ranges::any_of(callers_.all(), [&](const auto& entry) { return wants(entry.first); });
}

void Engine::Impl::rank_again(const std::string& pod_uid) {
  std::vector<scheduler::Ruling> rulings;
  for (const CallerId id : callers_.of_pod(pod_uid)) {
    rulings.push_back({id, callers_.at(id).priority, pod_service_.pods().priority(pod_uid)});
  }
  if (!rulings.empty()) apply(scheduler_.reconsider(now(), rulings));
}

// An image that arrived in spite of the stop would be open to all, unless the guard removes it.
bool Engine::Impl::dismiss_pod(const std::string& pod_uid) {
  std::vector<CallerId> callers = callers_.of_pod(pod_uid);
  const auto going_on = std::erase_if(callers, [this](CallerId id) {
    const Caller& caller = callers_.at(id);
    return caller.attempt.secrecy != Secrecy::none && !caller.submission.prefetch &&
           !backend().can_keep_private() && scheduler_.is_finishing(id);
  });
  if (!callers.empty()) apply(scheduler_.dismiss(now(), callers, PullResult::pod_gone));
  return going_on == 0;
}

// The scheduler hears of all changes at once, so that no refused pull starts in between.
void Engine::Impl::admit_again() {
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

void Engine::Impl::report(const config::Violation& violation, const scheduler::Request& request) {
  if (request.prefetch) return;
  telemetry_.policy_violated({.image = request.image,
                              .pod_namespace = request.pod_namespace,
                              .pod_name = request.pod_name,
                              .reason = violation.message,
                              .audit_only = !violation.enforced});
}

}  // namespace pulld::engine
