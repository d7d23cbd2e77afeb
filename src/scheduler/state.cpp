#include "state.hpp"

#include <algorithm>
#include <cassert>

#include "costs.hpp"
#include "pulld/base/limits.hpp"

namespace pulld::scheduler {
namespace {

int& callers_at(Pull& pull, Priority priority) {
  return pull.callers_by_priority.at(static_cast<std::size_t>(priority));
}

}  // namespace

Pull* State::find(PullId id) {
  const auto pull = pulls.find(id);
  return pull == pulls.end() ? nullptr : &pull->second;
}

double State::jitter() {
  return std::uniform_real_distribution<double>{}(random);
}

void State::wake_at(Instant at) {
  if (at > now) wakeup = std::min(wakeup.value_or(at), at);
}

void State::emit(const Pull& pull, decltype(Event::what) what) {
  emit(pull, pull.lead, what);
}

void State::emit(const Pull& pull, const Caller& caller, decltype(Event::what) what) {
  effects.emplace_back(Event{.pull = pull.id,
                             .image = pull.image,
                             .registry = pull.registry_host,
                             .pod_namespace = caller.pod_namespace,
                             .pod_name = caller.pod_name,
                             .priority = caller.priority,
                             .what = what});
}

void State::apply_limits(const std::string& host, Registry& registry) const {
  const auto limits = policy.registries.find(host);
  const auto chosen = limits == policy.registries.end() ? RegistryLimits{} : limits->second;
  registry.bucket.reconfigure(now, chosen.rate);
  registry.max_parallel = chosen.max_parallel;
}

Registry& State::registry_for(const std::string& host) {
  if (const auto known = registries.find(host); known != registries.end()) return known->second;
  while (registries.size() >= limits::remembered_registries) {
    const auto worth = [this](const auto& entry) {
      const bool needed = entry.second.pulls > 0 || policy.registries.contains(entry.first);
      return needed ? Instant::max() : entry.second.last_used;
    };
    const auto least = std::ranges::min_element(registries, {}, worth);
    if (worth(*least) == Instant::max()) break;
    registries.erase(least);
  }
  apply_limits(host, registries[host]);
  return registries[host];
}

Pull& State::create(const Request& request) {
  const PullId id{++pulls_created};
  Pull& pull = pulls[id];
  pull.id = id;
  pull.merge_key = request.merge_key;
  pull.image = request.image;
  pull.registry_host = request.registry;
  pull.registry = &registry_for(request.registry);
  pull.lead = {request.pod_namespace, request.pod_name, request.priority};
  pull.arrived_at = pull.placed_at = pull.served_at = now;
  pull.clock_at_arrival = ranking.clock();
  if (const auto size = sizes.recall(pull.image)) pull.work = static_cast<double>(*size);
  ++pull.registry->pulls;
  by_key.emplace(pull.merge_key, &pull);
  ranking.join(pull);
  move(pull, Place::queue);
  return pull;
}

void State::set_lead(Pull& pull, const Caller& caller) {
  const bool moves = caller.pod_namespace != pull.lead.pod_namespace;
  if (moves) ranking.leave(pull);
  pull.lead = caller;
  if (moves) ranking.join(pull);
}

void State::add_caller(Pull& pull, CallerId id, const Caller& caller) {
  by_caller.emplace(id, &pull);
  rerank(pull, [&] {
    if (pull.callers.empty() || caller.priority < pull.lead.priority) set_lead(pull, caller);
    pull.callers.emplace(id, caller);
    ++callers_at(pull, caller.priority);
  });
}

void State::remove_caller(Pull& pull, CallerId id) {
  by_caller.erase(id);
  rerank(pull, [&] {
    --callers_at(pull, pull.callers.at(id).priority);
    pull.callers.erase(id);
    if (pull.callers.empty() || callers_at(pull, pull.lead.priority) > 0) return;
    const auto priority = [](const auto& entry) { return entry.second.priority; };
    set_lead(pull, std::ranges::min_element(pull.callers, {}, priority)->second);
  });
}

void State::count(Pull& pull, int change) {
  if (pull.place == Place::slot) {
    slots += change;
    pull.registry->slots += change;
  } else if (pull.place == Place::aside) {
    aside += change;
  } else if (pull.place == Place::queue) {
    if (!pull.suspect) pull.registry->waiting += change;
    if (pull.attempts > 0) paused += change;
  }
}

void State::move(Pull& pull, Place place) {
  const bool was_running = pull.running();
  if (pull.place == Place::queue) ranking.dequeue(pull);
  if (pull.place == Place::delay) delayed.erase({pull.not_before, pull.id});
  count(pull, -1);
  pull.place = place;
  count(pull, +1);
  if (place == Place::queue) ranking.enqueue(pull);
  if (place == Place::delay) delayed.emplace(pull.not_before, pull.id);
  if (was_running == pull.running()) return;

  (was_running ? pull.ran_for : pull.queued_for) += now - pull.placed_at;
  pull.placed_at = now;
  pull.verdict.reset();
  if (was_running) {
    std::erase(running, &pull);
    const Duration usual =
        std::max<Duration>(pull.download.step_time(), std::chrono::milliseconds{100});
    pull.paused_overdue = pull.download.stepped_this_attempt() && pull.silence() > 3 * usual;
    if (pull.download.served_streams() > 0 && !pull.health.lagging)
      pull.registry->meter.interrupt(now);
    pull.download.stop(now);
  } else {
    running.push_back(&pull);
    pull.download.start(now, pull.registry->round_trip());
  }
  pull.health = {.visible = runtime.traits.shows_progress,
                 .active_at = now,
                 .lagging = pull.running() && pull.paused_overdue};
}

void State::credit(Pull& pull, const LayerBook::Change& change) {
  for (const PullId id : change.affected) {
    Pull& other = pulls.at(id);
    if (other.download.sized()) rerank(other, [&] { other.work = layers.share(id); });
  }
  if (change.gained == 0) return;
  pull.downloaded += change.gained;
  ranking.advance_clock(change.gained);
  rerank(pull, [&] { pull.clock_at_arrival += static_cast<double>(change.gained); });
  emit(pull, event::Downloaded{change.gained});
}

void State::note_interruption(Pull& pull) {
  pull.refused_resumes = 0;
  for (const PullId id : layers.sharers(pull.id)) pulls.at(id).refused_resumes = 0;
}

void State::learn_range(const Pull& pull, RangeSupport range) {
  if (range == RangeSupport::ignored && pull.registry->range != range) {
    emit(pull, event::RangeIgnored{});
  }
  pull.registry->range = range;
}

void State::start(Pull& pull, Place place) {
  assert(!pull.callers.empty());
  bucket.take(now);
  pull.registry->bucket.take(now);
  const event::Started started{.attempt = pull.attempts + 1,
                               .queued = now - pull.placed_at,
                               .token_wait = now - pull.token_wanted_at.value_or(now)};
  move(pull, place);
  if (++pull.attempts == 1) ranking.note_first_start(pull);
  pull.token_wanted_at.reset();
  pull.unpacking_since.reset();
  just_stopped.erase(pull.id);
  effects.emplace_back(
      StartAttempt{pull.id, pull.callers.begin()->first, pull.refused_resumes > 0});
  emit(pull, started);
}

void State::stop_attempt(Pull& pull) {
  note_interruption(pull);
  effects.emplace_back(StopAttempt{pull.id});
}

void State::pause(Pull& pull, PauseReason reason, Duration rest) {
  stop_attempt(pull);
  emit(pull, event::Paused{reason});
  if (pull.health.visible) just_stopped.emplace(pull.id, now);
  requeue(pull, rest);
}

void State::requeue(Pull& pull, Duration rest) {
  pull.not_before = now + rest;
  move(pull, rest > Duration{} ? Place::delay : Place::queue);
  // The layers it locked and the permits it held have passed to the next in line.
  for (Pull* other : running) {
    if (other->health.layer_holder == pull.id && other->health.blocker == Blocker::shared_layer) {
      set_blocker(now, *other, Blocker::none);
    }
  }
  if (permits.count()) permits.assign(now, running);
}

void State::finish(Pull& pull, PullResult result, std::optional<Outcome> outcome) {
  if (pull.running() && !outcome) stop_attempt(pull);
  const Duration unpacking = pull.running() ? now - pull.unpacking_since.value_or(now) : Duration{};
  if (!pull.running()) pull.queued_for += now - pull.placed_at;
  move(pull, Place::nowhere);
  credit(pull, layers.remove(pull.id, result == PullResult::success));

  for (const auto& [id, caller] : pull.callers) {
    by_caller.erase(id);
    effects.emplace_back(Answer{pull.id, id, result});
  }
  emit(pull, event::Finished{.result = result,
                             .attempts = pull.attempts,
                             .downloaded = pull.downloaded,
                             .queued = pull.queued_for,
                             .downloading = pull.ran_for - unpacking,
                             .unpacking = unpacking});
  const bool worth_resuming = outcome != Outcome::success && outcome != Outcome::other_error &&
                              outcome != Outcome::bad_range;
  effects.emplace_back(Release{pull.id, worth_resuming && pull.attempts > 0});

  // A pull that fails or needs no bytes still used a slot and a token.
  if (pull.attempts > 0) {
    ranking.charge(pull, std::max(static_cast<double>(pull.downloaded),
                                  unsized_work(*this) / (pull.download.sized() ? 16 : 1)));
  }
  ranking.leave(pull);
  --pull.registry->pulls;
  pull.registry->last_used = now;
  just_stopped.erase(pull.id);
  by_key.erase(pull.merge_key);
  pulls.erase(PullId{pull.id});
}

}  // namespace pulld::scheduler
