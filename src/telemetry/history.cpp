#include "pulld/telemetry/history.hpp"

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
      .finished_at = now,
      .outcome = *outcome,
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

std::span<const AttemptError> History::errors(scheduler::PullId pull) const {
  const auto found = started_.find(pull);
  if (found == started_.end()) return {};
  return found->second.errors;
}

const AttemptError* History::last_error(scheduler::PullId pull) const {
  const std::span<const AttemptError> all = errors(pull);
  return all.empty() ? nullptr : &all.back();
}

}  // namespace pulld::telemetry
