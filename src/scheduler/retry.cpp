#include "retry.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "pulld/base/limits.hpp"

namespace pulld::scheduler {
namespace {

using Decision = std::variant<Retry, GiveUp>;

Duration back_off(const Tuning& tuning, int retries) {
  return scaled(tuning.first_retry, std::pow(tuning.retry_factor, retries));
}

std::optional<GiveUp> refusal(const FailedAttempt& attempt) {
  switch (attempt.outcome) {
    case Outcome::invalid:
      return GiveUp{.refused = true};
    case Outcome::disk_full:
      return GiveUp{};
    case Outcome::unauthorized:
    case Outcome::forbidden:
      // The kubelet's next try may have fresh credentials, and then resumes the bytes.
      if (!attempt.resolved) return GiveUp{.keep_bytes = true, .refused = true};
      return std::nullopt;
    case Outcome::not_found:
    case Outcome::other_error:
      // If the name resolved a moment ago, a mirror's 404 is more likely hiding another error.
      if (attempt.resolved || attempt.resolved_before) return std::nullopt;
      // Errors of DNS and of certificates may pass, as when the node has just booted.
      return GiveUp{.refused = attempt.outcome == Outcome::not_found};
    default:
      return std::nullopt;
  }
}

// A layer is not emptied while another pull asks for it, so two that fail in turn must get out of
// step.
Retry fresh_attempt(const Context& context, double jitter, Failures& failures) {
  const Instant at =
      context.now + scaled(context.tuning.first_retry, jitter * failures.fresh_attempts++);
  return {.cause = RetryCause::cannot_resume, .at = at, .earliest = at, .from_zero = true};
}

// Waiting does not cure these errors, but fetching the layers again may.
Decision after_bad_content(const Context& context, const FailedAttempt& attempt, Failures& failures,
                           RetryBudget& budget) {
  if (std::exchange(failures.had_second_chance, true) ||
      budget.fault_lasts(context.now, {attempt.names[0]})) {
    budget.gave_up(context, {attempt.names[0]}, false);
    return GiveUp{.refused = true};
  }
  const RetryCause cause = attempt.outcome == Outcome::corrupt     ? RetryCause::corrupt
                           : attempt.outcome == Outcome::bad_range ? RetryCause::cannot_resume
                                                                   : RetryCause::transient;
  return Retry{.cause = cause, .at = context.now, .from_zero = true};
}

Decision after_passing_error(const Context& context, const FailedAttempt& attempt, bool owes_fresh,
                             double jitter, Failures& failures, RetryBudget& budget) {
  const Tuning& tuning = context.tuning;
  const auto size = static_cast<double>(attempt.image_size);
  const bool headway =
      attempt.gained > attempt.wasted &&
      (attempt.productive >= tuning.retry_window || attempt.gained >= Bytes(tuning.headway * size));
  if (headway || !failures.since) {
    failures.since = context.now;
    failures.retries = 0;
    failures.wasted = 0;
  }
  failures.wasted += attempt.wasted;

  const bool whole_registry =
      attempt.outcome == Outcome::throttled || attempt.outcome == Outcome::transient;
  const Instant last_start = *failures.since + tuning.retry_window - attempt.fruitless;
  if (context.now >= last_start || failures.wasted > Bytes(tuning.bytes_share * size) ||
      budget.fault_lasts(context.now, attempt.names)) {
    if (owes_fresh) return fresh_attempt(context, jitter, failures);
    // One slow failure, such as a time-out, says little about the next pull.
    budget.gave_up(context, attempt.names, whole_registry && failures.retries > 0);
    // The next pull could not resume these bytes either.
    return GiveUp{.keep_bytes = failures.fresh_attempts == 0};
  }

  // The bytes are given up once waiting would cost as much as fetching them again.
  const Duration delay = back_off(tuning, failures.retries);
  if (owes_fresh && !headway && context.now + delay - *failures.since >= attempt.refetch_time) {
    return fresh_attempt(context, jitter, failures);
  }
  ++failures.retries;
  Instant at = context.now + delay;
  if (whole_registry) at = std::max(at, budget.reserve(context));
  at = std::min(at + scaled(delay, jitter * tuning.retry_jitter), last_start);
  return Retry{.cause = attempt.outcome == Outcome::throttled ? RetryCause::throttled
                                                              : RetryCause::transient,
               .at = at,
               .earliest = std::min(at, context.now + delay)};
}

}  // namespace

Instant RetryBudget::reserve(const Context& context) {
  const Duration window = context.tuning.retry_window;
  if (context.now > last_turn_ + window) turns_ = 0;
  const Instant turn = std::max(last_turn_, context.now) + back_off(context.tuning, turns_);
  // A turn beyond the pull's window would not be used.
  if (turn <= context.now + window) {
    last_turn_ = turn;
    ++turns_;
  }
  return turn;
}

void RetryBudget::recovered() {
  turns_ = 0;
  last_turn_ = down_until_ = last_failure_until_ = {};
}

void RetryBudget::gave_up(const Context& context, const Names& names, bool whole_registry) {
  const Instant until = context.now + context.tuning.outage_memory;
  // One image may be broken by itself.
  const bool second_image = context.now < last_failure_until_ && names[0] != last_failed_image_;
  if ((whole_registry && second_image) || context.now < down_until_) down_until_ = until;
  if (whole_registry) {
    last_failed_image_ = names[0];
    last_failure_until_ = until;
  }
  if (given_up_until_.size() >= limits::remembered_failures) given_up_until_.clear();
  for (const std::string& name : names) {
    if (!name.empty()) given_up_until_[name] = until;
  }
}

bool RetryBudget::fault_lasts(Instant now, const Names& names) const {
  return now < down_until_ || std::ranges::any_of(names, [&](const std::string& name) {
           const auto found = given_up_until_.find(name);
           return found != given_up_until_.end() && now < found->second;
         });
}

Decision after_failure(const Context& context, const FailedAttempt& attempt, double jitter,
                       Failures& failures, RetryBudget& budget) {
  const Tuning& tuning = context.tuning;
  if (attempt.is_last_try) return refusal(attempt).value_or(GiveUp{});
  if (attempt.outcome == Outcome::disk_full && attempt.shared_disk &&
      failures.tries_alone < tuning.most_tries_alone) {
    ++failures.tries_alone;
    return Retry{.cause = RetryCause::disk_full, .at = context.now};
  }
  if (attempt.outcome == Outcome::runtime_away) {
    failures.interrupted();
    if (attempt.gained > 0) failures.runtime_losses = 0;
    if (failures.runtime_losses == tuning.most_runtime_losses) return GiveUp{.keep_bytes = true};
    const Duration delay = doubled(tuning.first_runtime_retry, failures.runtime_losses++);
    const Instant at = context.now + std::min(delay, tuning.retry_window);
    return Retry{.cause = RetryCause::runtime_away, .at = at, .earliest = at};
  }
  if (const auto refused = refusal(attempt)) return *refused;

  // The runtime alone would not have resumed, so this error may be pulld's doing.
  const bool resumed = attempt.resumed || attempt.may_have_resumed;
  if (attempt.fruitless > tuning.retry_window) failures.fresh_failure.reset();
  const bool owes_fresh =
      attempt.resolved && resumed &&
      (failures.fresh_failure != attempt.outcome || attempt.outcome != Outcome::transient) &&
      failures.fresh_attempts < tuning.most_fresh_attempts;
  if (attempt.resolved && !resumed) failures.fresh_failure = attempt.outcome;

  const bool bad_content = attempt.outcome == Outcome::corrupt ||
                           attempt.outcome == Outcome::bad_range ||
                           (attempt.outcome == Outcome::other_error && attempt.resolved);
  if (!bad_content) {
    return after_passing_error(context, attempt, owes_fresh, jitter, failures, budget);
  }
  if (owes_fresh && attempt.outcome != Outcome::corrupt) {
    return fresh_attempt(context, jitter, failures);
  }
  return after_bad_content(context, attempt, failures, budget);
}

}  // namespace pulld::scheduler
