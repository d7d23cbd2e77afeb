#include "waits.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "pulld/base/limits.hpp"
#include "pulld/base/overloaded.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/base/text.hpp"
#include "pulld/scheduler/names.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::telemetry {
namespace {

namespace event = scheduler::event;
using scheduler::CallerId;
using scheduler::PullId;
using scheduler::PullResult;

constexpr std::string_view handed_over = "handed_over";

std::string shown(std::string_view text) {
  return printable(abridge(text, limits::shown_text_bytes));
}

void fill(api::Pod& out, std::string_view pod_namespace, std::string_view name) {
  out.set_pod_namespace(shown(pod_namespace));
  out.set_name(shown(name));
}

void fill(api::WaitTimes& out, const std::array<Duration, 5>& times) {
  const auto& [queued, downloading, unpacking, retrying, downloading_or_unpacking] = times;
  out.set_queued(to_seconds(queued));
  out.set_downloading(to_seconds(downloading));
  out.set_unpacking(to_seconds(unpacking));
  out.set_retrying(to_seconds(retrying));
  out.set_downloading_or_unpacking(to_seconds(downloading_or_unpacking));
}

void fill(api::FinishedPull& out, const event::Finished& outcome) {
  out.set_result(std::string{name(outcome.result)});
  out.set_attempts(outcome.attempts);
  out.set_downloaded_bytes(outcome.downloaded);
  out.set_queued_seconds(to_seconds(outcome.queued));
  out.set_retrying_seconds(to_seconds(outcome.retrying));
  out.set_download_seconds(to_seconds(outcome.downloading));
  out.set_unpack_seconds(to_seconds(outcome.unpacking));
}

void add_errors(api::FinishedPull& record, const History& history) {
  for (const AttemptError& error : history.errors(PullId{record.id()})) {
    api::AttemptError& out = *record.add_errors();
    out.set_attempt(error.attempt);
    out.set_code(std::string{code_name(error.code)});
    out.set_text(shown(error.text));
  }
}

void name_after(api::FinishedPull& record, const scheduler::Event& event) {
  record.set_image(shown(event.image));
  fill(*record.mutable_pod(), event.pod_namespace, event.pod_name);
  record.set_priority(std::string{name(event.priority)});
  record.set_ahead(event.prefetch);
}

void measure(api::Measured& out, int count, std::optional<Bytes> bytes_each) {
  out.set_count(count);
  out.set_bytes(count * bytes_each.value_or(0));
  out.set_unmeasured(bytes_each ? 0 : count);
}

void count_survived(api::Survived& out, int count, bool succeeded) {
  out.set_count(count);
  out.set_survived(succeeded ? count : 0);
}

bool is_cancel(PullResult result) {
  return result == PullResult::cancelled || result == PullResult::pod_gone;
}

}  // namespace

void Waits::PhaseClock::enter(Instant now, Phase phase) {
  spent_ = read(now);
  phase_ = phase;
  since_ = now;
}

void Waits::PhaseClock::back_off(Instant now, Duration delay) {
  enter(now, Phase::retrying);
  retry_at_ = now + std::max(delay, Duration{});
}

Waits::Times Waits::PhaseClock::read(Instant now) const {
  const Instant end = phase_ == Phase::retrying ? std::min(now, retry_at_) : now;
  Times times = spent_;
  times.at(static_cast<std::size_t>(phase_)) += end - since_;
  times.at(static_cast<std::size_t>(Phase::queued)) += now - end;
  return times;
}

Waits::Waits(const History& history, Listener listener)
    : history_{history}, listener_{std::move(listener)} {}

Waits::Pull& Waits::pull_of(Instant now, PullId id) {
  Pull& pull = pulls_.try_emplace(id, now).first->second;
  pull.record.set_id(static_cast<std::uint64_t>(id));
  return pull;
}

void Waits::record(Instant now, const scheduler::Event& event) {
  if (handed_over_) return count_loss_before_hand_over(event);
  Pull& pull = pull_of(now, event.pull);
  follow(now, pull, event);
  close_if_over(pull);
}

void Waits::follow(Instant now, Pull& pull, const scheduler::Event& event) {
  const auto join_caller = [&] {
    if (const auto call = calls_.find(event.caller); call != calls_.end()) {
      join(now, call->second, pull);
    }
  };
  const auto started = [&](const event::Started& start) {
    name_after(pull.record, event);
    pull.record.set_attempts(start.attempt);
    pull.unobserved |= !shows_progress_;
    pull.clock.enter(now, shows_progress_ ? Phase::downloading : Phase::downloading_or_unpacking);
  };
  const auto downloaded = [&](const event::Downloaded& more) {
    pull.record.set_downloaded_bytes(pull.record.downloaded_bytes() + more.bytes);
    pull.stalls_overcome = pull.stalls;
    pull.retries_overcome = pull.retries;
    // CRI-O may go on to download after it has unpacked a layer.
    if (pull.clock.phase() == Phase::unpacking) pull.clock.enter(now, Phase::downloading);
  };
  const auto finished = [&](const event::Finished& outcome) {
    name_after(pull.record, event);
    fill(pull.record, outcome);
    add_errors(pull.record, history_);
    pull.outcome = outcome;
  };
  std::visit(Overloaded{
                 started,
                 downloaded,
                 finished,
                 [&](const event::Queued& queued) {
                   name_after(pull.record, event);
                   pull.rechecks_tag = queued.rechecks_tag;
                   join_caller();
                 },
                 [&](const event::Merged&) { join_caller(); },
                 [&](const event::Sized& sized) { pull.missing = sized.missing; },
                 [&](const event::Unpacking&) {
                   if (pull.clock.phase() == Phase::downloading)
                     pull.clock.enter(now, Phase::unpacking);
                 },
                 [&](const event::Stalled&) { pull.stalls += event.prefetch ? 0 : 1; },
                 [&](const event::Paused&) {
                   pull.paused = true;
                   pull.clock.enter(now, Phase::queued);
                 },
                 [&](const event::Retrying& retry) {
                   pull.retries += event.prefetch ? 0 : 1;
                   pull.clock.back_off(now, retry.delay);
                 },
                 [](const auto&) {},
             },
             event.what);
}

void Waits::began(CallerId caller, const scheduler::Request& request, bool from_cri) {
  if (request.prefetch || handed_over_) return;
  calls_[caller] = {.pod_namespace = request.pod_namespace,
                    .pod_name = request.pod_name,
                    .image = request.image,
                    .priority = request.priority,
                    .from_cri = from_cri,
                    .observe_only = observe_only_};
}

Waits::Times Waits::times_of(Instant now, const Call& call) {
  Times times = call.pull != nullptr ? call.pull->clock.read(now) : Times{};
  std::ranges::transform(times, call.offset, times.begin(), std::plus{});
  return times;
}

// A caller that came after its pull's last attempt had begun goes on to another pull.
void Waits::join(Instant now, Call& call, Pull& pull) {
  if (call.pull == &pull) return;
  const Times waited = times_of(now, call);
  if (call.pull != nullptr) {
    api::PodWait wait;
    wait.set_result("continued");
    wait.set_continued_in(pull.record.id());
    call.pull->served += pull.rechecks_tag ? 1 : 0;
    leave(call, waited, std::move(wait));
  }
  std::ranges::transform(waited, pull.clock.read(now), call.offset.begin(), std::minus{});
  call.pull = &pull;
  pull.had_caller = true;
  ++pull.waiting;
}

void Waits::leave(Call& call, const Times& waited, api::PodWait wait) {
  Pull& pull = *std::exchange(call.pull, nullptr);
  --pull.waiting;
  if (!call.pod_name.empty()) {
    fill(*wait.mutable_pod(), call.pod_namespace, call.pod_name);
    fill(*wait.mutable_waited(), waited);
    pull.pod_bytes += wait.ByteSizeLong();
    if (pull.pod_bytes <= limits::history_pod_bytes) {
      *pull.record.add_pods() = std::move(wait);
    } else {
      pull.record.set_pods_left_out(pull.record.pods_left_out() + 1);
    }
  }
  close_if_over(pull);
}

void Waits::answered(Instant now, const scheduler::Answer& answer, bool outage_fallback) {
  const auto found = calls_.find(answer.caller);
  if (found == calls_.end()) return;
  Call& call = found->second;
  // A full queue turns the caller away with a pull whose only event is still to come.
  if (call.pull == nullptr) join(now, call, pull_of(now, answer.pull));
  if (outage_fallback) {
    call.pull->record.set_outage_fallback(true);
    return end(now, answer.caller, Counts::served, "outage_fallback");
  }
  const bool succeeded = answer.result == PullResult::success;
  call.pull->served += succeeded ? 1 : 0;
  const Counts unserved = is_cancel(answer.result) ? Counts::cancelled : Counts::failed;
  end(now, answer.caller, succeeded ? Counts::served : unserved, name(answer.result));
}

void Waits::withdrawn(Instant now, CallerId caller) {
  end(now, caller, Counts::cancelled, name(PullResult::abandoned));
}

void Waits::refused(Instant now, CallerId caller, PullId spare_id, std::string_view reason) {
  const auto found = calls_.find(caller);
  if (found == calls_.end()) return;
  Call& call = found->second;
  const std::string safe = shown(redact(reason));
  if (call.pull != nullptr) return end(now, caller, Counts::refused, "refused", safe);

  Pull& pull = pull_of(now, spare_id);
  name_after(pull.record, {.image = call.image,
                           .pod_namespace = call.pod_namespace,
                           .pod_name = call.pod_name,
                           .priority = call.priority});
  pull.record.set_result("refused");
  pull.record.set_reason(safe);
  join(now, call, pull);
  end(now, caller, Counts::refused, "refused");
  close(pull);
}

void Waits::end(Instant now, CallerId caller, Counts counts, std::string_view result,
                std::string_view reason) {
  auto taken = calls_.extract(caller);
  if (!taken) return;
  Call& call = taken.mapped();
  const Times waited = times_of(now, call);
  if (call.from_cri) {
    api::Figures figures;
    figures.set_calls_served(counts == Counts::served ? 1 : 0);
    figures.set_calls_failed(counts == Counts::failed ? 1 : 0);
    figures.set_calls_cancelled(counts == Counts::cancelled ? 1 : 0);
    figures.set_calls_refused(counts == Counts::refused ? 1 : 0);
    // A refused call is not among those that the mean wait is of.
    if (counts != Counts::refused) {
      fill(*figures.mutable_waited(), waited);
      figures.set_longest_wait_seconds(to_seconds(std::reduce(waited.begin(), waited.end())));
    }
    listener_.counted(figures, call.observe_only);
    const std::size_t key =
        std::hash<std::string>{}(call.pod_namespace + '\n' + call.pod_name + '\n' + call.image);
    if (counts == Counts::failed) failing_.failed(now, key);
    if (counts == Counts::served) failing_.served(key);
  }
  if (call.pull == nullptr) return;
  api::PodWait wait;
  wait.set_result(std::string{result});
  wait.set_reason(std::string{reason});
  leave(call, waited, std::move(wait));
}

void Waits::hand_over(Instant now) {
  handed_over_ = true;
  // This needs the callers, so it comes before they leave.
  for (const auto& [id, pull] : pulls_) {
    if (pull.outcome) continue;
    listener_.counted(figures_so_far(pull), observe_only_);
    if (pull.paused) paused_before_hand_over_.insert(id);
  }
  while (!calls_.empty()) end(now, calls_.begin()->first, Counts::time_only, handed_over);
  while (!pulls_.empty()) {
    Pull& pull = pulls_.begin()->second;
    const auto [queued, downloading, unpacking, retrying, either] = pull.clock.read(now);
    pull.record.set_result(std::string{handed_over});
    pull.record.set_queued_seconds(to_seconds(queued));
    pull.record.set_download_seconds(to_seconds(downloading + either));
    pull.record.set_unpack_seconds(to_seconds(unpacking));
    pull.record.set_retrying_seconds(to_seconds(retrying));
    add_errors(pull.record, history_);
    close(pull);
  }
}

// Only the scheduler knows what a pause has cost, and it says so as it lets go of the pull.
void Waits::count_loss_before_hand_over(const scheduler::Event& event) {
  const auto* outcome = std::get_if<event::Finished>(&event.what);
  if (outcome == nullptr || paused_before_hand_over_.erase(event.pull) == 0) return;
  api::Figures figures;
  measure(*figures.mutable_paused(), 1, outcome->refetched);
  listener_.counted(figures, observe_only_);
}

// The next process counts the pull and its merged calls, so these bytes come without a count.
api::Figures Waits::figures_so_far(const Pull& pull) {
  api::Figures figures;
  const Bytes downloaded = pull.record.downloaded_bytes();
  figures.mutable_downloaded()->set_bytes(downloaded);
  if (pull.waiting > 1 && !pull.rechecks_tag) {
    const Bytes once = std::min(downloaded, pull.missing.value_or(downloaded));
    figures.mutable_merged()->set_bytes((pull.waiting - 1) * once);
  }
  figures.mutable_stalls()->set_count(pull.stalls);
  figures.mutable_stalls()->set_survived(pull.stalls_overcome);
  figures.mutable_retries()->set_count(pull.retries);
  figures.mutable_retries()->set_survived(pull.retries_overcome);
  return figures;
}

api::Figures Waits::figures_of(const Pull& pull) {
  if (!pull.outcome) return {};
  const auto if_observed = [&pull](Bytes bytes) {
    return pull.unobserved ? std::nullopt : std::optional{bytes};
  };
  const Bytes downloaded = pull.record.downloaded_bytes();
  api::Figures figures;
  if (pull.record.attempts() > 0)
    measure(*figures.mutable_downloaded(), 1, if_observed(downloaded));

  const event::Finished& outcome = *pull.outcome;
  const bool succeeded = outcome.result == PullResult::success;
  if (pull.stalls > 0) count_survived(*figures.mutable_stalls(), pull.stalls, succeeded);
  if (pull.retries > 0) count_survived(*figures.mutable_retries(), pull.retries, succeeded);
  if (pull.paused) measure(*figures.mutable_paused(), 1, outcome.refetched);
  // A prefetch's bytes are not saved, as nobody had asked for them. Nor are those of a caller that
  // hangs up, which stops the runtime alone too.
  if (is_cancel(outcome.result) && pull.had_caller) {
    measure(*figures.mutable_cancelled(), 1, outcome.unfetched);
  }
  if (succeeded && pull.served > 1 && !pull.rechecks_tag) {
    // Bytes that had to be fetched twice are shared only once.
    const Bytes once = pull.missing.value_or(downloaded - outcome.refetched.value_or(0));
    measure(*figures.mutable_merged(), pull.served - 1,
            if_observed(std::clamp<Bytes>(once, 0, downloaded)));
  }
  return figures;
}

void Waits::close_if_over(Pull& pull) {
  if (pull.outcome && pull.waiting == 0) close(pull);
}

void Waits::close(Pull& pull) {
  if (const api::Figures figures = figures_of(pull); figures.ByteSizeLong() > 0) {
    listener_.counted(figures, observe_only_);
  }
  auto closed = pulls_.extract(PullId{pull.record.id()});
  listener_.pull_ended(std::move(closed.mapped().record));
}

std::size_t Waits::open_calls() const {
  return std::ranges::count_if(calls_, [](const auto& entry) { return entry.second.from_cri; });
}

Duration Waits::longest_queued(Instant now) const {
  Duration longest{};
  for (const auto& [id, call] : calls_) {
    if (!call.from_cri || call.pull == nullptr) continue;
    const Phase phase = call.pull->clock.phase();
    if (phase != Phase::queued && phase != Phase::retrying) continue;
    longest = std::max(longest, times_of(now, call).at(static_cast<std::size_t>(Phase::queued)));
  }
  return longest;
}

}  // namespace pulld::telemetry
