#include "pacer.hpp"

#include <algorithm>
#include <utility>

namespace pulld::watch {

void EventPacer::report(Instant now, const PodName& pod, Reason reason, std::string message) {
  auto& events = pods_[pod].events;
  // An update of another reason would tell of a state that is over.
  for (auto& [other, event] : events) {
    if (event.count > 0) event.unwritten.reset();
  }
  events[reason].unwritten = std::move(message);
  events[reason].reported = now;
}

void EventPacer::cancel(const PodName& pod) {
  const auto known = pods_.find(pod);
  if (known == pods_.end()) return;
  for (auto& [reason, event] : known->second.events) event.unwritten.reset();
}

void EventPacer::cancel_all() {
  for (const auto& [name, pod] : pods_) cancel(name);
}

std::optional<EventWrite> EventPacer::take(Instant now) {
  if (now < node_ready()) return std::nullopt;
  // The pod whose last turn is longest ago goes first, with its newest text.
  std::optional<EventWrite> chosen;
  std::uint64_t chosen_turn = 0;
  for (const auto& [name, pod] : pods_) {
    for (const auto& [reason, event] : pod.events) {
      if (!event.unwritten || now < event.due) continue;
      if (chosen && (pod.last_turn != chosen_turn ? pod.last_turn > chosen_turn
                                                  : event.reported <= chosen->reported)) {
        continue;
      }
      chosen = {name, reason, *event.unwritten, event.reported, event.count + 1, event.exists};
      chosen_turn = pod.last_turn;
    }
  }
  if (!chosen) return std::nullopt;
  pods_.at(chosen->pod).last_turn = ++turns_;
  bucket_full_at_ = std::max(bucket_full_at_.value_or(now), now) + period;
  return chosen;
}

void EventPacer::finish(Instant now, const EventWrite& write, Outcome outcome) {
  const auto pod = pods_.find(write.pod);
  if (pod == pods_.end() || outcome == Outcome::postponed) return;
  Event& event = pod->second.events[write.reason];
  if (outcome == Outcome::wrong_verb) {
    event.exists = !write.exists;
    return;
  }
  if (outcome == Outcome::written) event.exists = true;
  event.count = write.count;
  if (event.unwritten == write.message) event.unwritten.reset();
  event.due = now + event.interval;
  event.interval = std::min(2 * event.interval, longest_interval);
}

std::optional<Instant> EventPacer::next_due() const {
  std::optional<Instant> due;
  for (const auto& [name, pod] : pods_) {
    for (const auto& [reason, event] : pod.events) {
      if (event.unwritten) due = std::min(due.value_or(event.due), event.due);
    }
  }
  if (!due) return std::nullopt;
  return std::max(*due, node_ready());
}

Instant EventPacer::node_ready() const {
  if (!bucket_full_at_) return paused_until_;
  return std::max(paused_until_, *bucket_full_at_ - (burst - 1) * period);
}

}  // namespace pulld::watch
