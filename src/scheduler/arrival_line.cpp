#include "arrival_line.hpp"

#include <algorithm>

namespace pulld::scheduler {

void ArrivalLine::update(Instant now, Pull& pull) {
  for (const Lane lane : {Lane::no_pod, Lane::next_login, Lane::in_turn, Lane::delayed}) {
    line_.erase({lane, pull.id});
  }
  if (pull.place == Place::rest || pull.place == Place::backoff) {
    line_.emplace(std::pair{Lane::delayed, pull.id}, &pull);
  }
  if (pull.place != Place::queue) return;
  const auto kept = kept_until_.extract({pull.shown.pod_uid, pull.image});
  const Lane lane = pull.shown.pod_uid.empty()    ? Lane::no_pod
                    : kept && now < kept.mapped() ? Lane::next_login
                                                  : Lane::in_turn;
  line_.emplace(std::pair{lane, pull.id}, &pull);
}

void ArrivalLine::keep_slot(const Pull& pull, Instant until) {
  kept_until_[{pull.shown.pod_uid, pull.image}] = until;
}

void ArrivalLine::drop_expired_slots(Instant now) {
  std::erase_if(kept_until_, [now](const auto& kept) { return kept.second <= now; });
}

std::vector<ArrivalLine::Entry> ArrivalLine::first(std::size_t count) const {
  std::vector<Entry> entries;
  for (auto next = line_.begin(); next != line_.end() && entries.size() < count; ++next) {
    entries.push_back({next->first.first, next->second});
  }
  return entries;
}

std::optional<Instant> ArrivalLine::next_expiry() const {
  std::optional<Instant> next;
  for (const auto& [key, until] : kept_until_) next = std::min(next.value_or(until), until);
  return next;
}

}  // namespace pulld::scheduler
