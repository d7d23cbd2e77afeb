#include "calls.hpp"

#include <algorithm>

namespace pulld::scheduler {
namespace {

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

void Calls::apply(const Split& split) {
  Pull& pull = *split.pull;
  std::vector<Caller*> late;
  for (auto next = pull.callers.upper_bound(pull.attempts.callers_before);
       next != pull.callers.end(); ++next) {
    late.push_back(next->second);
  }
  for (Caller* caller : late) detach(pull, *caller);
  table_.refresh(pull);
  continue_in_new_pull(pull, late, {}, true);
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
    continue_in_new_pull(pull, go_on, next_try.value_or(Duration{}),
                         succeeded && pull.download().total() > 0);
  }
  table_.erase(pull);
}

void Calls::continue_in_new_pull(const Pull& ended, const std::vector<Caller*>& callers,
                                 Duration delay, bool rechecks_tag) {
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
