#include "calls.hpp"

#include <algorithm>
#include <variant>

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

// Whether the pull's end is this caller's answer.
bool covers(const Pull& pull, const Caller& caller, PullResult result) {
  if (result == PullResult::shutdown) return true;
  if (pull.attempts.for_prefetch && !caller.tenant.prefetch) return false;
  return caller.sequence <= pull.attempts.callers_before ||
         (result == PullResult::success && (caller.by_digest || caller.tenant.prefetch));
}

// A layer that a running pull needs too comes all the same.
std::optional<Bytes> left_unfetched(const Table& table, const Pull& pull, PullResult result) {
  const bool cancelled = result == PullResult::cancelled || result == PullResult::pod_gone;
  if (!cancelled || pull.is_prefetch()) return 0;
  if (!pull.download().sized()) return std::nullopt;
  Bytes sum = 0;
  for (const Layer& layer : pull.download().layers()) {
    const auto needs_it = [&layer](const Pull* other) {
      return std::ranges::count(other->download().layers(), layer.digest, &Layer::digest) > 0;
    };
    if (std::ranges::none_of(table.running(), needs_it)) sum += layer.remaining();
  }
  return sum;
}

}  // namespace

Calls::Calls(const Estimates& estimates, Table& table, std::uint64_t seed)
    : estimates_{estimates}, context_{estimates.context()}, table_{table}, random_{seed} {}

void Calls::attach(Pull& pull, Caller& caller) {
  caller.pull = &pull;
  if (pull.callers.empty() || caller.tenant.urgency() < pull.shown.tenant.urgency()) {
    pull.shown = caller;
  }
  pull.callers.emplace(caller.sequence, &caller);
  pull.tenants[caller.tenant].insert(caller.sequence);
}

void Calls::detach(Pull& pull, Caller& caller) {
  pull.callers.erase(caller.sequence);
  const auto tenant = pull.tenants.find(caller.tenant);
  tenant->second.erase(caller.sequence);
  if (tenant->second.empty()) pull.tenants.erase(tenant);
  if (pull.shown.sequence == caller.sequence && !pull.tenants.empty()) {
    pull.shown = *pull.callers.at(*pull.tenants.begin()->second.begin());
  }
}

void Calls::refuse(CallerId id, const Request& request, PullResult result) {
  const PullId pull = table_.next_id();
  table_.emit(Answer{pull, id, result});
  table_.emit(Event{.pull = pull,
                    .image = request.image,
                    .registry = request.registry,
                    .pod_namespace = request.pod_namespace,
                    .pod_name = request.pod_name,
                    .priority = request.priority,
                    .what = event::Finished{.result = result},
                    .caller = id});
}

void Calls::submit(CallerId id, const Request& request) {
  if (shutting_down_) return refuse(id, request, PullResult::shutdown);
  while (!callers_.has_room_for(request)) {
    Caller* other = callers_.should_give_way_to(request);
    if (other == nullptr) return refuse(id, request, PullResult::queue_full);
    dismiss(*other, PullResult::queue_full);
  }
  Caller& caller =
      callers_.add({.id = id,
                    .arrived_at = context_.now,
                    .tenant = {request.priority, request.pod_namespace, request.prefetch},
                    .pod_name = request.pod_name,
                    .by_digest = request.by_digest,
                    .keeps_trying = request.keeps_trying,
                    .for_pod = request.for_pod,
                    .bytes = request.bytes,
                    .has_login = request.has_login,
                    .pod_uid = request.pod_uid,
                    .pod_priority = request.pod_priority});
  Pull* same = pull_to_join(request);
  // An attempt that already runs can only be a pull's first.
  if (request.already_runs && same != nullptr && same->attempts.count > 0) same = nullptr;
  Pull& pull =
      same != nullptr ? *same : table_.create(request.merge_key, request.image, request.registry);
  // What pauses cost a prefetch was nobody's time.
  const bool was_prefetch = same != nullptr && pull.is_prefetch();
  if (was_prefetch && !request.prefetch) pull.account.lost_time = {};
  if (same == nullptr && request.prefetched) pull.follows_prefetch = pull.measured.present = true;
  attach(pull, caller);
  if (same != nullptr) {
    table_.emit(pull, caller, event::Merged{.with_prefetch = was_prefetch});
    table_.refresh(pull);
  } else {
    table_.emit(pull, event::Queued{});
  }
  // A pod does not wait for the back-off of a pre-pull.
  if (pull.attempts.count == 0 && pull.place != Place::queue) table_.place(pull, Place::queue);
  if (request.already_runs) adopt_attempt(pull, caller);
}

// The attempt began before the pull's other callers asked, so they go behind this one, as late.
void Calls::adopt_attempt(Pull& pull, const Caller& caller) {
  std::vector<Caller> late;
  while (pull.callers.begin()->second != &caller) {
    Caller& other = *pull.callers.begin()->second;
    detach(pull, other);
    late.push_back(callers_.remove(other));
  }
  table_.refresh(pull);
  // The kubelet's limit never applied to a call from no pod.
  const bool takes_slot = !context_.policy.observe_only || !caller.pod_uid.empty();
  table_.apply(Start{
      .pull = &pull, .place = takes_slot ? Place::slot : Place::overflow, .takes_token = false});
  for (Caller& other : late) {
    other.sequence = 0;
    attach(pull, callers_.add(std::move(other)));
  }
  table_.refresh(pull);
}

Pull* Calls::pull_to_join(const Request& request) {
  if (context_.policy.observe_only) return nullptr;
  Pull* same = table_.find(request.merge_key);
  return same != nullptr ? same : take_over(request);
}

// The prefetch's attempt runs on undisturbed, whatever its credentials. The caller is late for it,
// and so gets an attempt of its own afterwards.
Pull* Calls::take_over(const Request& request) {
  const Caller* prefetch = request.takes_over ? callers_.find(*request.takes_over) : nullptr;
  if (prefetch == nullptr || !prefetch->pull->is_prefetch() || prefetch->pull->stalled()) {
    return nullptr;
  }
  table_.rekey(*prefetch->pull, request.merge_key);
  return prefetch->pull;
}

bool Calls::is_served(CallerId id) {
  const Caller* caller = callers_.find(id);
  return caller != nullptr && caller->pull->running() &&
         caller->sequence <= caller->pull->attempts.callers_before;
}

bool Calls::is_finishing(CallerId id) {
  return is_served(id) && callers_.find(id)->pull->verdict.phase == Phase::unpacking;
}

void Calls::set_priority(CallerId id, Priority priority, std::optional<std::int32_t> pod_priority) {
  Caller* caller = callers_.find(id);
  if (caller == nullptr ||
      (caller->tenant.priority == priority && caller->pod_priority == pod_priority)) {
    return;
  }
  change_tenant(*caller, priority, pod_priority);
}

void Calls::rerank() {
  for (const CallerId id : callers_.take_reranked()) {
    Caller& caller = *callers_.find(id);
    change_tenant(caller, caller.tenant.priority, caller.pod_priority);
  }
}

void Calls::change_tenant(Caller& caller, Priority priority,
                          std::optional<std::int32_t> pod_priority) {
  Pull& pull = *caller.pull;
  detach(pull, caller);
  Caller changed = callers_.remove(caller);
  changed.tenant.priority = priority;
  changed.pod_priority = pod_priority;
  attach(pull, callers_.add(std::move(changed)));
  table_.refresh(pull);
}

void Calls::dismiss(CallerId id, PullResult result) {
  if (Caller* caller = callers_.find(id)) dismiss(*caller, result);
}

void Calls::dismiss(Caller& caller, PullResult result) {
  Pull& pull = *caller.pull;
  detach(pull, caller);
  const Caller left = callers_.remove(caller);
  if (result != PullResult::abandoned) table_.emit(Answer{pull.id, left.id, result});
  // A pull outlives its last caller only to finish unpacking, which a cancel would throw away.
  // But any pod may use an image that arrives with nobody to answer, so that must need no login.
  const bool finishes = pull.running() && pull.verdict.phase == Phase::unpacking &&
                        result != PullResult::timeout && !left.has_login && !left.tenant.prefetch &&
                        !context_.policy.observe_only;
  if (pull.callers.empty() && !finishes) return apply(End{&pull, result});
  table_.emit(pull, left, event::Left{});
  table_.refresh(pull);
  if (pull.running() && pull.is_prefetch() && !pull.attempts.for_prefetch && left.has_login) {
    table_.apply(Stop{&pull, PauseReason::preempted});
  }
}

std::optional<Instant> Calls::expire(Duration timeout, Instant since, PullResult result) {
  while (Caller* oldest = timeout > Duration{} ? callers_.oldest() : nullptr) {
    const Instant deadline = std::max(oldest->arrived_at, since) + timeout;
    if (context_.now < deadline) return deadline;
    if (!oldest->keeps_trying) {
      dismiss(*oldest, result);
      continue;
    }
    // A pre-pull starts over as a new caller, on a new pull unless pods wait for this one.
    Pull& pull = *oldest->pull;
    detach(pull, *oldest);
    Caller again = callers_.remove(*oldest);
    again.sequence = 0;
    again.arrived_at = context_.now;
    attach(pull, callers_.add(std::move(again)));
    const bool ran_out = context_.now - pull.arrived_at - pull.backed_off_for >= timeout;
    if (pull.callers.size() == 1 && pull.attempts.count > 0 && ran_out) {
      pull.attempts.callers_before = callers_.last_sequence();
      apply(End{&pull, result});
    }
  }
  return std::nullopt;
}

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

void Calls::apply(const Split& split) {
  Pull& pull = *split.pull;
  std::vector<Caller*> late;
  for (auto next = pull.callers.upper_bound(pull.attempts.callers_before);
       next != pull.callers.end(); ++next) {
    late.push_back(next->second);
  }
  for (Caller* caller : late) detach(pull, *caller);
  table_.refresh(pull);
  hand_over(pull, late, {}, true);
}

void Calls::apply(const End& end) {
  if (end.pull->running()) table_.cancel_attempt(*end.pull);
  // The runtime alone drops the bytes of a call that ends, but it would not have met a shutdown.
  const bool keep_bytes = context_.policy.observe_only ? end.result == PullResult::shutdown
                                                       : end.result != PullResult::no_space;
  finish(*end.pull, {.result = end.result,
                     .keep_bytes = keep_bytes,
                     .is_final = end.result == PullResult::shutdown,
                     .shortage = end.shortage});
}

void Calls::shut_down() {
  shutting_down_ = true;
  while (!table_.pulls().empty()) apply({&table_.pulls().begin()->second, PullResult::shutdown});
}

Duration Calls::pre_pull_delay(Caller& caller) const {
  const Tuning& tuning = context_.tuning;
  return std::min(doubled(tuning.first_pre_pull_retry, caller.failed_pulls++),
                  tuning.longest_pre_pull_retry);
}

void Calls::finish(Pull& pull, const Ending& ending) {
  const bool succeeded = ending.result == PullResult::success;
  const Duration unpacking = pull.running() && pull.verdict.phase == Phase::unpacking
                                 ? context_.now - pull.verdict.phase_since
                                 : Duration{};
  if (pull.running() && !succeeded && !ending.keep_bytes) last_drop_ = context_.now;
  table_.place(pull, Place::none);

  // A pre-pull that finds no room has fetched its bytes in vain, and must not do so all the time.
  const Duration wasted_for = ending.result == PullResult::no_space
                                  ? scaled(pull.ran_for, 1 / context_.tuning.wasted_time_share)
                                  : Duration{};
  std::vector<Caller*> go_on;
  std::optional<Duration> next_try;
  bool pods_go_on = false;
  for (const auto& [sequence, caller] : std::exchange(pull.callers, {})) {
    const bool covered = covers(pull, *caller, ending.result);
    if (covered && (ending.is_final || !caller->keeps_trying)) {
      table_.emit(Answer{pull.id, caller->id, ending.result, ending.shortage});
      callers_.remove(*caller);
      continue;
    }
    if (covered) next_try = std::max(pre_pull_delay(*caller), wasted_for);
    pods_go_on |= !covered;
    go_on.push_back(caller);
  }
  if (pods_go_on && next_try) next_try = Duration{};
  table_.emit(pull, event::Finished{.result = ending.result,
                                    .attempts = pull.attempts.count,
                                    .downloaded = pull.measured.downloaded,
                                    .queued = pull.queued_for,
                                    .retrying = pull.backed_off_for,
                                    .downloading = pull.ran_for - unpacking,
                                    .unpacking = unpacking,
                                    .next_try = next_try,
                                    .shortage = ending.shortage,
                                    .follows_prefetch = pull.follows_prefetch,
                                    .refetched = pull.attempts.paused_unseen
                                                     ? std::nullopt
                                                     : std::optional{pull.measured.refetched},
                                    .unfetched = left_unfetched(table_, pull, ending.result)});
  table_.emit(Release{pull.id, ending.keep_bytes && pull.attempts.count > 0});
  if (!go_on.empty()) {
    hand_over(pull, go_on, next_try.value_or(Duration{}), succeeded && pull.download().total() > 0);
  }
  table_.erase(pull);
}

void Calls::hand_over(const Pull& ended, const std::vector<Caller*>& callers, Duration delay,
                      bool rechecks_tag) {
  Pull& next = table_.create(ended.merge_key, ended.image, ended.registry->host);
  next.rechecks_tag = rechecks_tag;
  next.follows_prefetch = rechecks_tag && ended.attempts.for_prefetch;
  for (Caller* caller : callers) attach(next, *caller);
  table_.emit(next, event::Queued{.rechecks_tag = rechecks_tag});
  for (const Caller* caller : callers) {
    if (caller->id != next.shown.id) table_.emit(next, *caller, event::Merged{});
  }
  table_.back_off(next, context_.now + delay, context_.now + delay);
}

}  // namespace pulld::scheduler
