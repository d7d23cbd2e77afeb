#include "pod_service.hpp"

#include <algorithm>
#include <utility>

namespace pulld::engine {
namespace {

using namespace std::chrono_literals;

constexpr Duration report_period = 1s;
constexpr Duration report_period_per_pull = 1ms;  // Bounds the work that a long queue makes.
constexpr Duration linger_period = 500ms;
// A restart of pulld-watch disturbs no prefetch. But without it, nobody says that a pod is gone.
constexpr Duration memory_without_watch = 1min;

}  // namespace

PodService::PodService(boost::asio::io_context& io, Host& host, runtime::Runtime& runtime,
                       const telemetry::History& history)
    : host_{host},
      history_{history},
      prefetches_{host, runtime},
      linger_timer_{io},
      report_timer_{io},
      forget_timer_{io} {}

void PodService::note_call() {
  if (link_.is_open() && !report_timer_.due())
    report_timer_.after(report_after, [this] { report(); });
}

void PodService::cancel_pod(const std::string& uid) {
  pods_.note_cancelled(uid, Instant::clock::now());
  prefetches_.give_up(uid);
}

void PodService::watch_opened() {
  report();
  host_.logins_available();
}

void PodService::pod_seen(const PodNeeds& pod, std::int32_t priority) {
  const bool is_news = pods_.priority(pod.uid) != priority;
  if (!pods_.note(pod.uid, priority)) return;
  if (is_news) host_.rank_again(pod.uid);
  prefetches_.want(pod);
}

void PodService::pod_gone(const std::string& uid) {
  if (!host_.stops_pulls_of_gone_pods()) return forget(uid);
  pods_.note_gone(uid);
  prefetches_.give_up(uid);
  prefetches_.forget(uid);
  if (host_.dismiss_pod(uid)) return;
  lingering_.insert(uid);
  linger_timer_.after(linger_period, [this] {
    for (const std::string& same : std::exchange(lingering_, {})) pod_gone(same);
  });
}

// A pod that is missing may only be past a limit of pulld-watch's, so its calls are not refused.
void PodService::forget_unconfirmed() {
  forget_timer_.cancel();
  for (const std::string& uid : pods_.unconfirmed()) forget(uid);
}

void PodService::forget(const std::string& uid) {
  pods_.forget(uid);
  prefetches_.forget(uid);
}

void PodService::watch_closed() {
  report_timer_.cancel();
  pods_.doubt_all();
  if (!forget_timer_.due())
    forget_timer_.after(memory_without_watch, [this] { forget_unconfirmed(); });
}

void PodService::report() {
  const auto pulls = host_.status();
  link_.report(compose_reports(pulls, history_));
  const auto has_pod = [](const scheduler::PullStatus& pull) {
    return std::ranges::any_of(pull.waiters, [](const scheduler::Waiter& waiter) {
      return !waiter.prefetch && !waiter.pod_uid.empty();
    });
  };
  if (std::ranges::none_of(pulls, has_pod)) return;
  report_timer_.after(std::max(report_period, report_period_per_pull * std::ssize(pulls)),
                      [this] { report(); });
}

}  // namespace pulld::engine
