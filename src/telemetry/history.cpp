#include "pulld/telemetry/history.hpp"

#include <algorithm>
#include <utility>

#include "pulld/base/limits.hpp"
#include "pulld/base/redact.hpp"

namespace pulld::telemetry {

void History::record(const scheduler::Event& event, std::chrono::system_clock::time_point now) {
  if (const auto* started = std::get_if<scheduler::event::Started>(&event.what)) {
    started_[event.pull].latest = started->attempt;
  }
  const auto* outcome = std::get_if<scheduler::event::Finished>(&event.what);
  if (outcome == nullptr) return;

  auto attempts = started_.extract(event.pull);
  if (finished_.size() == limits::history_pulls) finished_.pop_front();
  finished_.push_back({
      .pull = event.pull,
      .image = abridge(event.image, limits::shown_text_bytes),
      .pod_namespace = abridge(event.pod_namespace, limits::shown_text_bytes),
      .pod_name = abridge(event.pod_name, limits::shown_text_bytes),
      .priority = event.priority,
      .finished_at = now,
      .outcome = *outcome,
      .prefetch = event.prefetch,
  });
  if (attempts) finished_.back().errors = std::move(attempts.mapped().errors);
}

void History::add_error(scheduler::PullId pull, int code, std::string_view text) {
  const auto found = started_.find(pull);
  if (found == started_.end()) return;
  auto& [latest, errors] = found->second;
  if (errors.size() == limits::history_errors_per_pull) errors.erase(errors.begin());
  errors.push_back({latest, code, abridge(text, limits::shown_text_bytes)});
}

void History::note_outage_fallback(scheduler::PullId pull) {
  const auto found = std::ranges::find(finished_, pull, &PullRecord::pull);
  if (found != finished_.end()) found->outage_fallback = true;
}

const AttemptError* History::last_error(scheduler::PullId pull) const {
  const auto found = started_.find(pull);
  if (found == started_.end() || found->second.errors.empty()) return nullptr;
  return &found->second.errors.back();
}

}  // namespace pulld::telemetry
