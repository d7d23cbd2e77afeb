// The part of Calls that decides what follows an attempt: an answer, or another attempt.

#include <algorithm>
#include <variant>

#include "calls.hpp"
#include "pass_through.hpp"

namespace pulld::scheduler {
namespace {

RetryBudget::Names retry_names(const Pull& pull) {
  const Caller& caller = pull.shown;
  return {pull.image,
          caller.pod_name.empty() ? "" : caller.tenant.pod_namespace + " " + caller.pod_name};
}

bool spares_the_bytes(Outcome outcome) {
  return outcome == Outcome::transient || outcome == Outcome::throttled ||
         outcome == Outcome::unauthorized || outcome == Outcome::forbidden;
}

}  // namespace

void Calls::attempt_ended(Pull& pull, const AttemptResult& result) {
  if (result.outcome == Outcome::throttled) table_.emit(pull, event::Throttled{});
  if (result.outcome == Outcome::success) {
    table_.registry_recovered(pull);
    pull.registry->retries.succeeded(pull.image);
    finish(pull, {});
  } else if (context_.policy.observe_only &&
             !may_be_own_fault(context_, pull, result, last_drop_)) {
    pass_error_on(pull, result.outcome);
  } else {
    attempt_failed(pull, result);
  }
}

void Calls::pass_error_on(Pull& pull, Outcome outcome) {
  if (pull.shown.has_login && pull.place == Place::slot) table_.keep_slot_for_next_login(pull);
  finish(pull, {.result = outcome == Outcome::runtime_away ? PullResult::runtime_away
                                                           : PullResult::error});
}

void Calls::attempt_failed(Pull& pull, const AttemptResult& result) {
  // A prefetch spends none of the registry's retries, and leaves no doubtful bytes to a pod's pull.
  if (pull.attempts.for_prefetch && result.outcome != Outcome::runtime_away) {
    const bool may_blame_resuming = result.resolved && !pull.download().attempt_stepped();
    return finish(pull, {.result = PullResult::error,
                         .keep_bytes = spares_the_bytes(result.outcome) && !may_blame_resuming});
  }
  const Download& download = pull.download();
  const Path& path = pull.registry->path;
  const Duration ran = context_.now - pull.placed_at;
  const Duration fruitless = pull.observed() ? std::min(ran, download.silence()) : ran;
  const bool can_resume = context_.runtime.traits.can_resume;
  const bool resumed = can_resume && download.may_resume(result.progress.has_value());
  // Any stop may have left part of a layer that this pull shares, too briefly for it to be seen.
  const bool disturbed = table_.last_stop() + context_.tuning.trial >= pull.arrived_at;
  const bool refuses = result.outcome == Outcome::bad_range || path.resuming == Resuming::fails;
  // An answer that refuses a request cannot have cut a download short. But the resume of one layer
  // may have been refused while another layer moved.
  const auto never_resumed = [](const Layer& layer) {
    return layer.remaining() > 0 && layer.resumed_from > 0 && layer.offset == layer.resumed_from;
  };
  const bool cut_short = result.outcome == Outcome::transient && download.attempt_stepped() &&
                         std::ranges::none_of(download.layers(), never_resumed);
  // A layer that another pull had locked was not emptied.
  const bool not_emptied = refuses || pull.measured.met_lock;
  // Without a last inspection, there may be partial layers that no earlier one has shown.
  const bool may_have_partial =
      download.partial_bytes() > 0 || (!result.progress && !download.attempt_stepped());
  const bool in_doubt = can_resume && may_have_partial &&
                        (download.from_zero() ? not_emptied && !cut_short
                                              : disturbed || result.outcome == Outcome::bad_range);
  const bool may_replay = resumed && path.resuming != Resuming::works;
  const auto could_carry = static_cast<Bytes>(to_seconds(ran - path.setup_time(context_.tuning)) *
                                              estimates_.path_rate(pull));
  const FailedAttempt attempt{
      .outcome = result.outcome,
      .resolved = result.resolved,
      .resolved_before = download.sized(),
      .resumed = resumed,
      .may_have_resumed = in_doubt,
      .is_last_try = result.is_last_try,
      .shared_disk = !can_resume && table_.had_company(pull),
      .image_size = download.total(),
      .gained = download.attempt_gain(),
      .wasted = may_replay ? std::clamp<Bytes>(could_carry - download.attempt_gain(), 0,
                                               download.resumed_bytes())
                           : 0,
      .productive = ran - fruitless,
      .fruitless = fruitless,
      .refetch_time = path.resuming == Resuming::fails ? Duration{} : estimates_.refetch_time(pull),
      .names = retry_names(pull)};
  const auto decision = after_failure(context_, attempt, std::uniform_real_distribution{}(random_),
                                      pull.attempts.failures, pull.registry->retries);
  const Retry* retry = std::get_if<Retry>(&decision);
  // Images that keep failing hold their slots as stuck ones do, if no pause can take those back.
  if (retry != nullptr && retry->cause == RetryCause::transient && !can_resume) table_.note_stall();
  if (retry == nullptr || pull.callers.empty()) {
    const GiveUp give_up =
        retry == nullptr ? std::get<GiveUp>(decision) : GiveUp{.keep_bytes = true};
    const bool away = result.outcome == Outcome::runtime_away;
    return finish(pull, {.result = away ? PullResult::runtime_away : PullResult::error,
                         .keep_bytes = give_up.keep_bytes,
                         .is_final = give_up.refused});
  }
  pull.attempts.blames_resuming = retry->cause == RetryCause::cannot_resume && resumed;
  pull.attempts.next_from_zero = retry->from_zero;
  table_.emit(pull, event::Retrying{retry->cause, retry->at - context_.now});
  const bool was_locked_out = download.from_zero() && pull.measured.met_lock;
  table_.back_off(pull, retry->at, retry->earliest);
  if (retry->cause == RetryCause::cannot_resume && was_locked_out) restart_sharers(pull);
}

// Pulls that pass a partial layer's lock from one to the next would each ask for its rest and fail,
// and none could ever empty it.
void Calls::restart_sharers(const Pull& failed) {
  const auto is_partial = [&failed](const Layer& layer) {
    return layer.offset > 0 && layer.remaining() > 0 &&
           std::ranges::count(failed.download().layers(), layer.digest, &Layer::digest) > 0;
  };
  for (Pull* other : std::vector{table_.running()}) {
    if (other->registry != failed.registry || other->callers.empty() ||
        other->download().attempt_stepped() ||
        std::ranges::none_of(other->download().layers(), is_partial)) {
      continue;
    }
    other->attempts.next_from_zero = true;
    table_.apply(Stop{other, PauseReason::layer});
  }
}

}  // namespace pulld::scheduler
