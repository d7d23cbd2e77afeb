#include "table.hpp"

#include <algorithm>
#include <cassert>

#include "account.hpp"
#include "judge.hpp"

namespace pulld::scheduler {
namespace {

// To resolve the name, and for the manifest and the config.
constexpr int metadata_requests = 3;

}  // namespace

Table::Table(const Estimates& estimates)
    : estimates_{estimates},
      context_{estimates.context()},
      queue_{estimates},
      bucket_{context_.policy.rate} {
  background_cap_.reconfigure(context_);
}

Pull* Table::find(PullId id) {
  const auto found = pulls_.find(id);
  return found == pulls_.end() ? nullptr : &found->second;
}

Pull* Table::find(const std::string& merge_key) {
  const auto found = by_key_.find(merge_key);
  return found == by_key_.end() ? nullptr : found->second;
}

void Table::emit(const Pull& pull, const Caller& caller, decltype(Event::what) what) {
  emit(Event{.pull = pull.id,
             .image = pull.image,
             .registry = pull.registry->host,
             .pod_namespace = caller.tenant.pod_namespace,
             .pod_name = caller.pod_name,
             .priority = caller.tenant.priority,
             .what = what,
             .prefetch = caller.tenant.prefetch || (std::holds_alternative<event::Finished>(what) &&
                                                    pull.attempts.for_prefetch),
             .caller = caller.id});
}

Pull& Table::create(const std::string& merge_key, const std::string& image,
                    const std::string& host) {
  const PullId id = next_id();
  Pull& pull = pulls_[id];
  pull.id = id;
  pull.merge_key = merge_key;
  pull.image = image;
  pull.registry = &registries_.acquire(context_, host);
  pull.arrived_at = pull.placed_at = context_.now;
  by_key_[merge_key] = &pull;
  return pull;
}

void Table::rekey(Pull& pull, const std::string& merge_key) {
  if (find(pull.merge_key) == &pull) by_key_.erase(pull.merge_key);
  pull.merge_key = merge_key;
  by_key_[merge_key] = &pull;
}

void Table::erase(Pull& pull) {
  assert(pull.place == Place::none);
  registries_.release(context_.now, *pull.registry);
  presence_.remove(pull.id);
  flushing_.erase(pull.id);
  if (find(pull.merge_key) == &pull) by_key_.erase(pull.merge_key);
  pulls_.erase(PullId{pull.id});
}

void Table::count(Pull& pull, int change) {
  if (pull.place == Place::slot) {
    slots_ += change;
    pull.registry->slots += change;
  } else if (pull.place == Place::queue) {
    pull.registry->queued += change;
  }
}

void Table::place(Pull& pull, Place place) {
  const Instant now = context_.now;
  const Place from = pull.place;
  const bool was_running = pull.running();
  queue_.charge(pull, 0, 0);
  delayed_.erase({pull.not_before, pull.id});
  pull.registry->backing_off.erase(pull.id);
  count(pull, -1);
  pull.place = place;
  count(pull, +1);

  if (!(was_running && pull.running()) && !(from == Place::rest && place == Place::queue)) {
    Duration& spent = was_running              ? pull.ran_for
                      : from == Place::backoff ? pull.backed_off_for
                                               : pull.queued_for;
    spent += now - std::exchange(pull.placed_at, now);
    pull.token_wanted_at.reset();
  }
  if (was_running != pull.running()) {
    if (was_running) {
      if (running_.size() > 1) last_overlap_ = now;
      std::erase(running_, &pull);
      if (pull.download().streams() > 0 && pull.verdict.health == Health::healthy) {
        pull.registry->path.meter.interrupt(now);
      }
      pull.measured.download.stop(now);
    } else {
      running_.push_back(&pull);
    }
    pull.measured.awaits_permit = false;
    pull.measured.layer_holder = {};
    pull.verdict = judge_afresh(context_, pull);
  }
  if (place == Place::rest || place == Place::backoff) delayed_.emplace(pull.not_before, pull.id);
  if (from == Place::none && place == Place::queue && pull.attempts.count == 0 &&
      !pull.is_prefetch()) {
    presence_.add(pull.shown.tenant.pod_namespace, pull.id);
  }
  queue_.update(pull);
  line_.update(now, pull);
}

void Table::back_off(Pull& pull, Instant until, Instant earliest) {
  delayed_.erase({pull.not_before, pull.id});
  pull.not_before = until;
  pull.earliest_retry = earliest;
  place(pull, until > context_.now ? Place::backoff : Place::queue);
  if (pull.place == Place::backoff && earliest < until) pull.registry->backing_off.insert(pull.id);
}

void Table::registry_recovered(const Pull& pull) {
  pull.registry->retries.recovered();
  for (const PullId id : std::exchange(pull.registry->backing_off, {})) {
    Pull& other = pulls_.at(id);
    back_off(other, other.earliest_retry, other.earliest_retry);
  }
}

std::optional<Instant> Table::next_release() const {
  return delayed_.empty() ? std::nullopt : std::optional{delayed_.begin()->first};
}

void Table::release_due() {
  line_.drop_expired_slots(context_.now);
  while (!delayed_.empty() && delayed_.begin()->first <= context_.now) {
    place(pulls_.at(delayed_.begin()->second), Place::queue);
  }
}

void Table::reconfigure() {
  bucket_.reconfigure(context_.now, context_.policy.rate);
  background_cap_.reconfigure(context_);
  registries_.reconfigure(context_);
  for (auto& [id, pull] : pulls_) queue_.update(pull);
}

void Table::apply(const Start& start) {
  Pull& pull = *start.pull;
  Attempts& attempts = pull.attempts;
  assert(!pull.callers.empty());
  const Instant now = context_.now;
  if (start.takes_token) {
    bucket_.take(now);
    pull.registry->bucket.take(now);
  }
  const event::Started started{.attempt = ++attempts.count,
                               .queued = now - pull.placed_at,
                               .token_wait = now - pull.token_wanted_at.value_or(now)};
  if (pull.ranks_last() || pull.awaits_first_byte()) pull.account.lost_time += started.queued;
  if (attempts.failures.since) *attempts.failures.since += started.queued;
  attempts.callers_before = pull.callers.rbegin()->first;
  if (attempts.count > 1)
    spare_requests_ -= 1 + std::min<double>(context_.tuning.streams_per_pull,
                                            static_cast<double>(pull.download().layers().size()));
  Path& path = pull.registry->path;
  path.doubt_old_failure(context_);
  const bool from_zero =
      std::exchange(attempts.next_from_zero, false) ||
      (path.resuming == Resuming::fails && attempts.count > 1 && !attempts.flushed_at_timeout);
  if (from_zero) pull.account.lost_bytes += std::exchange(pull.account.bytes_at_risk, 0);
  // A registry that ignores Range sends each layer over one connection.
  pull.measured.download.start(
      now, path.setup_time(context_.tuning) / 4, from_zero,
      path.resuming == Resuming::fails ? 0 : context_.runtime.traits.part_bytes);
  const RuntimeTraits& traits = context_.runtime.traits;
  if (traits.shows_progress && !traits.can_resume) pull.measured.download.expect_staging();
  pull.measured.short_of_space_since.reset();
  place(pull, start.place);
  queue_.charge(pull, 0, 1);
  presence_.remove(pull.id);
  flushing_.erase(pull.id);
  // A prefetch that shares the pull may have other credentials than the callers that wait.
  attempts.for_prefetch = pull.is_prefetch();
  const auto sender = std::ranges::find_if(pull.callers, [&](const auto& entry) {
    return entry.second->tenant.prefetch == attempts.for_prefetch;
  });
  emit(StartAttempt{pull.id, sender->second->id, from_zero});
  emit(pull, started);
}

void Table::cancel_attempt(Pull& pull) {
  emit(StopAttempt{pull.id});
  last_stop_ = context_.now;
}

void Table::pause(Pull& pull, PauseReason reason) {
  charge_stop(estimates_, pull);
  pull.measured.download.note_pause();
  pull.attempts.paused_unseen |= !pull.observed();
  pull.attempts.failures.interrupted();
  pull.attempts.staged_at_stop = pull.download().staged_bytes();
  cancel_attempt(pull);
  emit(pull, event::Paused{reason});
}

void Table::apply(const Stop& stop) {
  Pull& pull = *stop.pull;
  const Tuning& tuning = context_.tuning;
  pause(pull, stop.reason);
  if (pull.observed()) flushing_.emplace(pull.id, context_.now);
  if (!stop.stuck) return place(pull, Place::queue);

  const bool may_lose_more =
      affords_bytes(estimates_, pull) || pull.download().partial_bytes() == 0;
  const Duration rest =
      std::min(doubled(tuning.first_rest, pull.attempts.displacements++),
               may_lose_more ? tuning.longest_rest : doubled(tuning.risky_reconnect, 2));
  ++pull.attempts.fruitless_stops;
  if (!context_.runtime.traits.can_resume) queue_.note_stall();
  pull.verdict = judge_displaced(pull, stop.reason, rest);
  pull.not_before = context_.now + rest;
  place(pull, Place::rest);
}

void Table::apply(const Reconnect& reconnect) {
  Pull& pull = *reconnect.pull;
  const Place same = pull.place;
  // The last try at a layer counts for all that wait for it, so that they time out together.
  for (Pull* other : running()) {
    other->attempts.flushed_at_timeout |=
        reconnect.at_timeout && other->measured.layer_holder == pull.id;
  }
  pause(pull, PauseReason::reconnect);
  last_reconnect_ = context_.now;
  ++pull.attempts.reconnects;
  ++pull.attempts.fruitless_stops;
  pull.attempts.downloaded_at_reconnect = pull.measured.downloaded;
  pull.attempts.flushed_at_timeout = reconnect.at_timeout;
  if (reconnect.at_timeout) pull.verdict = judge_at_timeout(estimates_, pull);
  place(pull, Place::queue);
  apply(Start{&pull, same});
}

void Table::apply(const Move& move) {
  place(*move.pull, move.place);
  if (move.place != Place::overflow) return;
  const Pull& pull = *move.pull;
  if (pull.verdict.slow && !pull.download().ever_stepped()) queue_.note_stall();
  emit(pull, event::GaveUpSlot{});
}

void Table::record(const Observation& seen) {
  Pull& pull = *seen.pull;
  const Download& download = pull.download();
  const Tuning& tuning = context_.tuning;
  if (seen.news.layers_changed) {
    emit(pull, event::Sized{download.total(), download.missing_at_first()});
    const double requests =
        metadata_requests +
        static_cast<double>(std::ranges::count_if(
            download.layers(), [](const Layer& layer) { return layer.inherited < layer.size; }));
    spare_requests_ = std::min(std::max(spare_requests_, 0.0) + tuning.extra_requests * requests,
                               tuning.most_spare_requests);
  }
  if (seen.downloaded > 0) emit(pull, event::Downloaded{seen.downloaded});
  if (pull.priority() == Priority::background) background_cap_.charge(context_, seen.downloaded);
  if (seen.resume_failed) emit(pull, event::RangeIgnored{});
  if (seen.first_step) {
    registry_recovered(pull);
    pull.attempts.blames_resuming = false;
  }

  Attempts& attempts = pull.attempts;
  // A staged attempt begins from zero, so its first bytes show nothing new.
  const bool got_further = download.staging()
                               ? download.staged_bytes() > attempts.staged_at_stop + step_bytes
                               : seen.first_step && seen.news.progressed;
  if (got_further) attempts.fruitless_stops = 0;
  if (seen.news.progressed) attempts.flushed_at_timeout = false;
  if (download.refetches()) attempts.downloaded_at_reconnect = pull.measured.downloaded;
  if (pull.measured.downloaded - attempts.downloaded_at_reconnect >= tuning.reconnect_forgiven) {
    attempts.reconnects = std::max(0, attempts.reconnects - 1);
    attempts.displacements = std::max(0, attempts.displacements - 1);
    attempts.downloaded_at_reconnect = pull.measured.downloaded;
  }
  charge_catching_up(estimates_, seen);
  queue_.update(pull);
  queue_.charge(pull, seen.downloaded, 0);
}

void Table::record(Pull& pull, const Verdict& verdict) {
  const Verdict before = std::exchange(pull.verdict, verdict);
  if (verdict.phase == Phase::unpacking && before.phase != Phase::unpacking) {
    emit(pull, event::Unpacking{});
  }
  if (verdict.stalled_itself && !before.stalled_itself) {
    queue_.note_stall();
    emit(pull, event::Stalled{pull.download().silence()});
  } else if (before.stalled_itself && verdict.health == Health::healthy &&
             !verdict.stalled_itself) {
    emit(pull, event::Recovered{});
  }
  if (verdict.health != before.health) queue_.update(pull);
}

void Table::check_presence() {
  const bool useful = context_.tuning.rules.check_presence && context_.runtime.reachable &&
                      context_.policy.order == PullOrder::shortest_first;
  while (const auto id = presence_.take(useful ? context_.tuning.presence_checks : 0)) {
    emit(CheckPresence{*id, pulls_.at(*id).callers.begin()->second->id});
  }
}

void Table::record_presence(Pull* pull, bool present) {
  presence_.answered();
  if (pull == nullptr || !present || pull->download().sized()) return;
  pull->measured.present = true;
  queue_.update(*pull);
}

std::vector<PullId> Table::flushed() const {
  std::vector<PullId> flushed;
  for (const auto& [id, stopped_at] : flushing_) {
    if (context_.now - stopped_at >= context_.tuning.flush_time) flushed.push_back(id);
  }
  return flushed;
}

void Table::inspected(Instant asked, Duration since_last) {
  queue_.pass_time(running_, since_last);
  std::erase_if(flushing_, [&](const auto& entry) {
    return asked - entry.second >= context_.tuning.flush_time;
  });
}

}  // namespace pulld::scheduler
