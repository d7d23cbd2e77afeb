#include "judge.hpp"

#include <algorithm>
#include <utility>

namespace pulld::scheduler {
namespace {

template <class Value>
void change(Value& value, Instant& since, Instant now, Value to) {
  if (std::exchange(value, to) != to) since = now;
}

Phase phase_of(const Download& download) {
  if (download.only_unpacking()) return Phase::unpacking;
  return download.layers().empty() ? Phase::resolving : Phase::downloading;
}

// Something outside pulld, such as `ctr pull`, has begun a layer that this pull cannot open.
bool is_locked_outside(const Download& download) {
  return download.open_layers() == 0 && std::ranges::any_of(download.layers(), &Layer::partial);
}

BlockedBy blocker_of(const Pull& pull) {
  if (pull.measured.awaits_permit) return BlockedBy::permit;
  const bool locked = pull.measured.layer_holder != PullId{} || is_locked_outside(pull.download());
  return locked ? BlockedBy::layer : BlockedBy::nothing;
}

// A lazy snapshotter fetches layers where pulld cannot see them.
bool fetches_unseen(const Estimates& estimates, const Pull& pull, const Verdict& verdict) {
  const Download& download = pull.download();
  return download.sized() && verdict.phase != Phase::unpacking && !download.ever_opened_layer() &&
         !download.fetching_metadata_since() && verdict.blocked_by == BlockedBy::nothing &&
         download.silence() > estimates.tuning().unseen_after + 2 * estimates.setup(pull);
}

// Its share of the link would have carried several times as many bytes as it has shown.
bool is_behind(const Estimates& estimates, const Pull& pull, const Layer& layer) {
  const Tuning& tuning = estimates.tuning();
  const Step open{estimates.context().now - layer.since, layer.share,
                  std::min(step_bytes, layer.remaining())};
  const auto behind = [&](const Step& step, double factor) {
    return estimates.fair_bytes(pull, step) >= factor * static_cast<double>(step.bytes);
  };
  return behind(open, tuning.step_overdue) || (layer.steps > 1 && layer.last_step.bytes > 0 &&
                                               behind(layer.last_step, tuning.lag_factor));
}

bool lags(const Estimates& estimates, const Pull& pull, Verdict& verdict) {
  const auto keeps_up = [&](const Layer& layer) {
    return layer.streams() && !is_behind(estimates, pull, layer);
  };
  if (pull.download().streams() == 0 || std::ranges::any_of(pull.download().layers(), keeps_up)) {
    verdict.behind_since.reset();
    return false;
  }
  const Instant now = estimates.context().now;
  verdict.behind_since = verdict.behind_since.value_or(now);
  return now - *verdict.behind_since >
         estimates.tuning().lag_grace +
             std::max(estimates.setup(pull) / 2, estimates.resume_time(pull));
}

bool looks_stalled(const Estimates& estimates, const Pull& pull, bool lagging) {
  const Download& download = pull.download();
  const Tuning& tuning = estimates.tuning();
  if (download.silence() < tuning.silence) return false;
  if (download.streams() == 0) return true;
  if (estimates.fair_stream_rate(pull) > 0) return lagging;
  // With nothing to compare it with, this may just be a slow link.
  return download.silence() >=
         (download.step_time() > Duration{}
              ? scaled(download.step_time(), tuning.lag_factor)
              : std::max(tuning.unmeasured_silence, estimates.longest_fair_step()));
}

Health own_health(const Estimates& estimates, const Observation& seen, Verdict& verdict) {
  const Pull& pull = *seen.pull;
  if (fetches_unseen(estimates, pull, verdict)) return Health::unobserved;
  if (verdict.phase == Phase::unpacking) return Health::healthy;
  const bool lagging = lags(estimates, pull, verdict);
  const bool recovers = seen.news.active && !verdict.behind_since;
  if (verdict.stalled_itself ? !recovers : looks_stalled(estimates, pull, lagging))
    return Health::stalled;
  return lagging || pull.awaits_first_byte() ? Health::lagging : Health::healthy;
}

// Its streams get so little, for all that the link would carry, that it may never end.
bool trickles(const Estimates& estimates, const Staging& staging) {
  if (!staging.rate() || *staging.rate() >= estimates.tuning().lowest_stream_cap) return false;
  const double stream_rate = *staging.rate() / staging.seen().streams;
  return stream_rate < estimates.tuning().trickle_rate &&
         !estimates.node().staged.explains(estimates.tuning(), stream_rate);
}

// Every byte shows here, so a silence is a stall, whatever the link.
void judge_staged(const Estimates& estimates, const Observation& seen, const Staging& staging,
                  Verdict& verdict) {
  const Pull& pull = *seen.pull;
  const Instant now = estimates.context().now;
  const Staged& staged = staging.seen();
  const bool silent = pull.download().silence() >= estimates.tuning().silence;
  // Between two layers no file is open for a moment.
  const bool unpacks =
      staged.streams == 0 && (staged.unpacking || (verdict.phase == Phase::unpacking && !silent));
  change(verdict.phase, verdict.phase_since, now,
         unpacks                                  ? Phase::unpacking
         : staged.streams > 0 || staged.bytes > 0 ? Phase::downloading
                                                  : Phase::resolving);
  change(verdict.blocked_by, verdict.blocked_since, now,
         pull.awaits_store() && !unpacks ? BlockedBy::layer : BlockedBy::nothing);

  verdict.stalled_itself = silent || (verdict.stalled_itself && !seen.news.active);
  if (!staged.unpacking && trickles(estimates, staging)) {
    verdict.behind_since = verdict.behind_since.value_or(now);
  } else {
    verdict.behind_since.reset();
  }
  verdict.health = verdict.stalled_itself ? Health::stalled
                   : verdict.behind_since ? Health::lagging
                                          : Health::healthy;
  // The time that it takes to fetch lost bytes again does not count against it.
  if (verdict.stalled_itself && !pull.awaits_store()) {
    verdict.without_progress =
        std::max(verdict.without_progress + seen.news.elapsed, pull.download().silence());
  }
}

bool is_slow_at_staging(const Context& context, const Pull& pull, const Verdict& verdict) {
  // It still ranks as stalled from its last attempt, but this one has had no time yet.
  if (verdict.health == Health::stalled) return pull.download().silence() >= context.tuning.silence;
  if (verdict.behind_since) {
    return context.now - *verdict.behind_since >=
           context.tuning.silence - context.tuning.rate_window;
  }
  const auto rate = pull.download().staging()->rate();
  return context.now - pull.placed_at >= context.policy.slow_threshold && rate &&
         *rate < context.tuning.crawl_rate;
}

// It is getting bytes a second time because it was stopped, which is no fault of its own.
bool catches_up(const Estimates& estimates, const Pull& pull, const Verdict& verdict) {
  const Download& download = pull.download();
  if (download.refetches() && verdict.health != Health::stalled) return true;
  return pull.registry->path.resuming != Resuming::works && verdict.health != Health::stalled &&
         download.silence() < estimates.resume_time(pull);
}

bool is_slow(const Estimates& estimates, const Pull& pull, const Verdict& verdict) {
  const Context& context = estimates.context();
  const auto long_since = [&](Instant at) {
    return context.now - at >= context.policy.slow_threshold;
  };
  if (verdict.health == Health::unobserved) return long_since(pull.placed_at);
  if (verdict.phase == Phase::unpacking) return long_since(verdict.phase_since);
  if (verdict.blocked_by != BlockedBy::nothing) {
    return verdict.health == Health::stalled || long_since(verdict.blocked_since);
  }
  const Download& download = pull.download();
  if (download.staging()) return is_slow_at_staging(context, pull, verdict);
  if (verdict.health == Health::stalled) return true;
  const Duration step = download.attempt_stepped() ? download.step_time() : Duration{};
  return std::max(download.silence(), step) >= context.tuning.silence ||
         (verdict.slow && step == Duration{}) ||
         (long_since(pull.placed_at) && step > Duration{} &&
          download.rate() < context.tuning.crawl_rate);
}

// The time without progress at which the timeout leaves just enough for one more try.
Duration before_last_try(const Estimates& estimates, const Pull& pull) {
  const Context& context = estimates.context();
  return std::max(Duration{}, context.policy.progress_timeout - context.tuning.trial -
                                  estimates.setup(pull) - pull.download().vagueness());
}

void judge_visible(const Estimates& estimates, const Observation& seen, const Pull* holder,
                   Verdict& verdict) {
  const Pull& pull = *seen.pull;
  const Instant now = estimates.context().now;
  if (const auto& staging = pull.download().staging()) {
    return judge_staged(estimates, seen, *staging, verdict);
  }
  change(verdict.phase, verdict.phase_since, now, phase_of(pull.download()));
  change(verdict.blocked_by, verdict.blocked_since, now, blocker_of(pull));

  if (verdict.blocked_by == BlockedBy::permit) {
    verdict.behind_since.reset();
    // A pull that asks for its manifest has got past whatever held it.
    if (verdict.phase == Phase::resolving) verdict.stalled_itself = false;
    if (!verdict.stalled_itself &&
        (verdict.health != Health::stalled || verdict.phase == Phase::resolving))
      verdict.health = Health::healthy;
  } else if (holder != nullptr) {
    verdict.health = holder->stalled() ? Health::stalled : Health::healthy;
    verdict.waited_for_layer |= holder->stalled();
    if (verdict.waited_for_layer && !verdict.lost_first_try && !holder->measured.awaits_permit) {
      verdict.without_progress += seen.news.elapsed;
      // The holder's last reconnect may yet bring the layer.
      if (!pull.attempts.flushed_at_timeout) {
        verdict.without_progress =
            std::min(verdict.without_progress, before_last_try(estimates, pull));
      }
    }
  } else {
    verdict.health = own_health(estimates, seen, verdict);
    verdict.stalled_itself = verdict.health == Health::stalled;
    if (verdict.health != Health::unobserved && !catches_up(estimates, pull, verdict)) {
      verdict.without_progress += seen.news.elapsed;
    }
  }
}

}  // namespace

Verdict judge(const Estimates& estimates, const Observation& seen, const Pull* holder) {
  const Context& context = estimates.context();
  const Pull& pull = *seen.pull;
  Verdict verdict = pull.verdict;
  if (!pull.running()) {
    // What its stop wrote out may show that it was as fast as the link lets anything be.
    const double rate =
        seen.news.flushed ? seen.news.flushed->rate() * context.tuning.lag_factor : 0;
    if (pull.stalled() && rate > 0 && rate >= estimates.fair_stream_rate(pull)) {
      verdict.health = Health::healthy;
      verdict.stalled_itself = false;
    }
  } else if (seen.visible) {
    verdict.unseen_since.reset();
    judge_visible(estimates, seen, holder, verdict);
  } else {
    verdict.unseen_since = verdict.unseen_since.value_or(context.now);
    if (context.now - *verdict.unseen_since >= context.tuning.silence) {
      verdict.health = Health::unobserved;
    }
  }
  if (seen.news.progressed) {
    verdict.without_progress = {};
    verdict.waited_for_layer = verdict.lost_first_try = false;
  }
  verdict.slow = pull.running() && is_slow(estimates, pull, verdict);
  return verdict;
}

Verdict judge_afresh(const Context& context, const Pull& pull) {
  const Health health = !context.runtime.traits.shows_progress ? Health::unobserved
                        : pull.stalled()                       ? Health::stalled
                                                               : Health::healthy;
  return {.health = health,
          .stalled_itself = pull.verdict.stalled_itself,
          .waited_for_layer = pull.verdict.waited_for_layer,
          .lost_first_try = pull.verdict.lost_first_try,
          .phase_since = context.now,
          .without_progress = pull.verdict.without_progress};
}

Verdict judge_ended(const Pull& pull, const Observation& seen) {
  Verdict verdict = pull.verdict;
  if (seen.news.progressed) verdict.without_progress = {};
  return verdict;
}

Verdict judge_displaced(const Pull& pull, PauseReason reason, Duration rest) {
  Verdict verdict = pull.verdict;
  if (pull.observed()) verdict.health = Health::stalled;
  if (pull.download().staging()) {
    // It has lost its bytes, so it gets no second try ahead of the others.
    verdict.stalled_itself = true;
    if (pull.download().staged_bytes() > 0) return verdict;
  }
  if (pull.download().partial_bytes() == 0) {
    // A cache that fills before it answers starts again, so that wait does not count against it.
    verdict.without_progress = {};
    verdict.lost_first_try |= reason == PauseReason::layer && !verdict.waited_for_layer;
  }
  // Another pull tries the same layer meanwhile.
  if (reason == PauseReason::layer && !verdict.lost_first_try) verdict.without_progress += rest;
  return verdict;
}

Verdict judge_at_timeout(const Estimates& estimates, const Pull& pull) {
  Verdict verdict = pull.verdict;
  verdict.without_progress = before_last_try(estimates, pull);
  return verdict;
}

}  // namespace pulld::scheduler
