// Carries out the scheduler's effects, and tells it what came of them.

#include <utility>
#include <variant>

#include "engine_impl.hpp"
#include "pull_request.hpp"
#include "pulld/engine/refusals.hpp"
#include "pulld/runtime/images.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::engine {
namespace {

using privacy::Secrecy;
using scheduler::PullResult;

Credentials credentials_of(const std::string& request) {
  const auto parsed = parse_pull_request(request);
  return parsed ? parsed->credentials : Credentials{};
}

}  // namespace

// Callers hear only once every effect is carried out, as they may call back in.
void Engine::Impl::apply(const scheduler::Effects& effects) {
  carry_out_all(effects);
  deliver();
}

void Engine::Impl::carry_out_all(const scheduler::Effects& effects) {
  for (const scheduler::Effect& effect : effects) {
    std::visit([this](const auto& what) { this->carry_out(what); }, effect);
  }
  const auto wakeup = scheduler_.next_wakeup();
  if (wakeup == timer_.due()) return;
  if (!wakeup) return timer_.cancel();
  timer_.at(*wakeup, [this] { apply(scheduler_.advance(now())); });
}

void Engine::Impl::deliver() {
  if (std::exchange(delivering_, true)) return;
  for (; !outbox_.empty(); outbox_.pop_front()) {
    Delivery& next = outbox_.front();
    next.respond(std::move(next.reply));
  }
  delivering_ = false;
}

void Engine::Impl::carry_out(const scheduler::StartAttempt& start) {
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

void Engine::Impl::carry_out(const scheduler::StopAttempt& stop) {
  runtime_.stop_attempt(stop.pull);
}

void Engine::Impl::carry_out(const scheduler::Inspect& inspect) {
  runtime_.inspect(inspect.pulls, inspect.wants_reclaimable,
                   [this](const auto& progress, double pressure, const auto& disk) {
                     apply(scheduler_.observe(now(), progress, pressure, disk));
                   });
}

void Engine::Impl::carry_out(const scheduler::CheckPresence& check) {
  runtime_.find_image(*callers_.at(check.caller).attempt.request,
                      [this, pull = check.pull](const auto& image_id) {
                        apply(scheduler_.report_presence(now(), pull, image_id.has_value()));
                      });
}

void Engine::Impl::carry_out(const scheduler::Answer& answer) {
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
void Engine::Impl::fall_back(const scheduler::Answer& answer, rpc::Reply error) {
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

void Engine::Impl::carry_out(const scheduler::Release& release) {
  replies_.forget(release.pull);
  runtime_.release(release.pull, release.keep_bytes);
}

void Engine::Impl::carry_out(const scheduler::Event& event) {
  replies_.note(event);
  telemetry_.record(event);
}

}  // namespace pulld::engine
