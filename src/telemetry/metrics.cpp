#include "metrics.hpp"

#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>

#include "pulld/base/limits.hpp"
#include "pulld/base/overloaded.hpp"
#include "pulld/base/version.hpp"
#include "pulld/scheduler/names.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::telemetry {
namespace {

namespace event = scheduler::event;
using prometheus::Labels;
using prometheus::MetricFamily;
using prometheus::MetricType;
using prometheus::Registry;
using Values = std::vector<std::string>;

// Asking for a family again returns the same one.
auto& counters(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

auto& gauges(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
}

auto& histograms(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
}

// Series exist from the start, because Prometheus cannot see an increase from nothing.
template <class Series, class... Arguments>
std::vector<Series*> each(prometheus::Family<Series>& family, const char* label,
                          const Values& values, Labels labels = {}, const Arguments&... arguments) {
  std::vector<Series*> series;
  for (const std::string& value : values) {
    labels[label] = value;
    series.push_back(&family.Add(labels, arguments...));
  }
  return series;
}

// scheduler::name gives "unknown" past the last enumerator.
template <class Enum>
Values names_of() {
  Values names;
  for (int value = 0; name(static_cast<Enum>(value)) != "unknown"; ++value) {
    names.emplace_back(name(static_cast<Enum>(value)));
  }
  return names;
}

template <class Series, class Enum>
Series& pick(const std::vector<Series*>& series, Enum value) {
  return *series.at(static_cast<std::size_t>(value));
}

Values method_names() {
  return {"ListImages", "StreamImages", "ImageStatus", "RemoveImage", "ImageFsInfo", "other"};
}

prometheus::Histogram::BucketBoundaries pull_buckets() {
  return {0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600};
}

prometheus::Histogram::BucketBoundaries call_buckets() {
  return {0.001, 0.0025, 0.01, 0.05, 0.25, 1, 10};
}

template <class Number>
MetricFamily sample(const char* name, const char* help, Number number,
                    MetricType type = MetricType::Gauge) {
  const auto value = static_cast<double>(number);
  return {name, help, type, {{.counter = {value}, .gauge = {value}}}};
}

std::vector<MetricFamily> sample_scheduler(const scheduler::Summary& summary) {
  MetricFamily pulls{"pulld_pulls", "Pulls in each state.", MetricType::Gauge};
  const Values states = names_of<scheduler::PullState>();
  for (std::size_t state = 0; state < states.size(); ++state) {
    pulls.metric.push_back({.label = {{"state", states[state]}},
                            .gauge = {static_cast<double>(summary.pulls.at(state))}});
  }
  return {
      pulls,
      sample("pulld_waiting_callers", "PullImage calls not yet answered.", summary.callers),
      sample("pulld_fetches_ahead", "Pulls that no pod waits for yet.", summary.prefetches),
      sample("pulld_pulls_aside", "Pulls running without a slot.", summary.without_slot),
      sample("pulld_longest_wait_seconds",
             "Longest time spent queued, among the pulls that are not running.",
             to_seconds(summary.longest_wait)),
      sample("pulld_longest_silence_seconds", "Longest time a pull has tried without progress.",
             to_seconds(summary.longest_silence)),
      sample("pulld_link_capacity_bytes_per_second", "Estimated link capacity; 0 until measured.",
             summary.link_bytes_per_second),
      sample("pulld_io_pressure_high", "1 while I/O pressure holds new pulls back.",
             summary.io_pressure),
      sample("pulld_admissions_paused", "1 while an operator has paused admissions.",
             summary.admissions_paused_for.has_value()),
  };
}

std::vector<MetricFamily> sample_warmth(const Warmth& warmth) {
  using enum PrePullState;
  std::map<std::pair<PrePullState, std::string_view>, double> counts{
      {{present, ""}, 0}, {{coming, ""}, 0}, {{retrying, "error"}, 0}, {{failed, "error"}, 0}};
  for (const PrePullStatus& entry : warmth.pre_pulls) ++counts[{entry.state, entry.cause}];
  MetricFamily entries{"pulld_pre_pull_images", "Entries of prePullImages in each state.",
                       MetricType::Gauge};
  for (const auto& [key, count] : counts) {
    entries.metric.push_back(
        {.label = {{"cause", std::string{key.second}}, {"state", std::string{name(key.first)}}},
         .gauge = {count}});
  }
  const auto there = std::ranges::count(warmth.pre_pulls, present, &PrePullStatus::state);
  return {
      entries,
      sample("pulld_node_warm", "1 if every image in prePullImages is present.",
             there == std::ssize(warmth.pre_pulls)),
      sample("pulld_watch_up", "1 while pulld-watch is connected and sees the API server.",
             warmth.watch.connected && warmth.watch.problem.empty()),
  };
}

Bytes resident_bytes() {
  Bytes virtual_pages = 0;
  Bytes resident_pages = 0;
  std::ifstream{"/proc/self/statm"} >> virtual_pages >> resident_pages;
  return resident_pages * ::sysconf(_SC_PAGESIZE);
}

std::vector<MetricFamily> sample_process() {
  return {
      sample("pulld_log_lines_dropped_total", "Log lines lost to a reader that fell behind.",
             log::dropped_lines(), MetricType::Counter),
      sample("process_cpu_seconds_total", "User and system CPU time.",
             static_cast<double>(std::clock()) / CLOCKS_PER_SEC, MetricType::Counter),
      sample("process_resident_memory_bytes", "Resident memory.", resident_bytes()),
  };
}

}  // namespace

Metrics::Metrics()
    : runtime_reachable{gauges(registry_, "pulld_runtime_reachable",
                               "1 while the container runtime answers.")
                            .Add({})},
      runtime_shows_progress{gauges(registry_, "pulld_runtime_shows_progress",
                                    "1 if the runtime shows each pull's progress.")
                                 .Add({})},
      leases{gauges(registry_, "pulld_leases", "containerd leases that pulld holds.").Add({})},
      idle_lease_bytes{gauges(registry_, "pulld_idle_lease_bytes",
                              "Disk held by the layers of pulls that no caller waits for.")
                           .Add({})},
      last_reload_successful{gauges(registry_, "pulld_config_last_reload_successful",
                                    "0 if the last reload was refused.")
                                 .Add({}, 1.0)},
      using_last_good_config{gauges(registry_, "pulld_config_using_last_good",
                                    "1 if pulld started on its last good configuration.")
                                 .Add({})},
      observe_only{gauges(registry_, "pulld_observe_only", "1 in observe-only mode.").Add({})},
      kubelet_seen{gauges(registry_, "pulld_kubelet_seen",
                          "1 if the kubelet's regular image calls have come in the last 2 minutes.")
                       .Add({})},
      failing_pods{gauges(registry_, "pulld_failing_pods",
                          "Pods whose last call for an image failed, in the last 15 minutes.")
                       .Add({})},
      history_unsaved{
          gauges(registry_, "pulld_history_unsaved", "1 while the history cannot be saved.")
              .Add({})},
      reloads{each(counters(registry_, "pulld_config_reloads_total", "Reloads, by result."),
                   "result", {"failure", "success"})},
      policy_violations{each(counters(registry_, "pulld_policy_violations_total",
                                      "Pulls that broke the image policy."),
                             "action", {"refused", "audited"})},
      refused_connections{each(counters(registry_, "pulld_connections_refused_total",
                                        "Connections turned away from the CRI socket."),
                               "reason", {"peer_not_allowed", "too_many"})},
      outage_fallbacks{counters(registry_, "pulld_outage_fallbacks_total",
                                "Callers that got the image on the node, as its registry was down.")
                           .Add({})},
      merges_{counters(registry_, "pulld_merges_total", "Callers that joined an identical pull.")
                  .Add({})},
      steps_aside_{counters(registry_, "pulld_steps_aside_total",
                            "Times a pull gave up its slot and ran on.")
                       .Add({})},
      token_waits_{counters(registry_, "pulld_token_waits_total",
                            "Attempts that waited for a rate limit token.")
                       .Add({})},
      token_wait_seconds_{counters(registry_, "pulld_token_wait_seconds_total",
                                   "Time spent waiting for rate limit tokens.")
                              .Add({})},
      pauses_{each(counters(registry_, "pulld_pauses_total", "Running pulls paused, by reason."),
                   "reason", names_of<scheduler::PauseReason>())},
      prefetches_{each(
          counters(registry_, "pulld_fetches_ahead_finished_total", "Fetches ahead, by result."),
          "result", names_of<scheduler::PullResult>())},
      queue_wait_{each(histograms(registry_, "pulld_queue_wait_seconds",
                                  "Time a finished pull spent queued or paused."),
                       "priority", names_of<scheduler::Priority>(), {}, pull_buckets())},
      download_time_{histograms(registry_, "pulld_download_duration_seconds",
                                "Time a successful pull ran, up to its last byte.")
                         .Add({}, pull_buckets())},
      unpack_time_{histograms(registry_, "pulld_unpack_duration_seconds",
                              "Time a successful pull ran after its last byte.")
                       .Add({}, pull_buckets())},
      calls_{counters(registry_, "pulld_calls_total", "Calls passed through to the runtime.")},
      call_time_{each(histograms(registry_, "pulld_call_duration_seconds",
                                 "Duration of calls passed through to the runtime."),
                      "method", method_names(), {}, call_buckets())},
      observing_{registry_, "observe", pull_buckets()},
      scheduling_{registry_, "schedule", pull_buckets()} {
  gauges(registry_, "pulld_build_info", "Always 1; the label holds the version.")
      .Add({{"version", std::string{version()}}}, 1.0);
  gauges(registry_, "process_start_time_seconds", "Start time, in seconds since 1970.")
      .Add({})
      .SetToCurrentTime();
  series_of("");
  for (const std::string& method : method_names()) calls_.Add({{"method", method}, {"code", "OK"}});
}

Metrics::RegistrySeries& Metrics::series_of(const std::string& host) {
  if (const auto known = registries_.find(host); known != registries_.end()) return known->second;
  // Pod authors choose the host. The entry for "" is made first, and takes all that do not fit.
  constexpr std::size_t longest_host = 260;
  if (registries_.size() > limits::registry_labels || host.size() > longest_host) {
    return registries_.at("");
  }
  const Labels labels{{"registry", host.empty() ? "other" : host}};
  RegistrySeries series{
      .finished = each(counters(registry_, "pulld_pulls_finished_total", "Pulls, by result."),
                       "result", names_of<scheduler::PullResult>(), labels),
      .attempts = counters(registry_, "pulld_attempts_total", "PullImage calls to the runtime.")
                      .Add(labels),
      .bytes = counters(registry_, "pulld_downloaded_bytes_total", "Layer bytes downloaded.")
                   .Add(labels),
      .stalls = counters(registry_, "pulld_stalls_total", "Times a pull stopped getting bytes.")
                    .Add(labels),
      .throttled =
          counters(registry_, "pulld_throttled_total", "Attempts answered with 429.").Add(labels),
  };
  using enum scheduler::RetryCause;
  for (const auto cause : {throttled, transient, runtime_away, cannot_resume, corrupt, disk_full}) {
    series.retries[cause] =
        each(counters(registry_, "pulld_retries_total", "Failed attempts that were retried."),
             "cause", {std::string{name(cause)}}, labels)
            .front();
  }
  return registries_.emplace(host, std::move(series)).first->second;
}

void Metrics::count(const scheduler::Event& event) {
  RegistrySeries& registry = series_of(event.registry);
  std::visit(Overloaded{
                 [&](const event::Merged& merged) {
                   if (!event.prefetch && !merged.with_prefetch) merges_.Increment();
                 },
                 [&](const event::Started& started) {
                   registry.attempts.Increment();
                   if (started.token_wait > Duration{}) token_waits_.Increment();
                   token_wait_seconds_.Increment(to_seconds(started.token_wait));
                 },
                 [&](const event::Downloaded& downloaded) {
                   registry.bytes.Increment(static_cast<double>(downloaded.bytes));
                 },
                 [&](const event::Stalled&) { registry.stalls.Increment(event.prefetch ? 0 : 1); },
                 [&](const event::Throttled&) { registry.throttled.Increment(); },
                 [&](const event::GaveUpSlot&) { steps_aside_.Increment(); },
                 [&](const event::Paused& paused) { pick(pauses_, paused.reason).Increment(); },
                 [&](const event::Retrying& retrying) {
                   const auto series = registry.retries.find(retrying.cause);
                   if (series != registry.retries.end()) series->second->Increment();
                 },
                 [&](const event::Finished& finished) { count_finished(event, finished); },
                 [](const auto&) {},
             },
             event.what);
}

void Metrics::count(const admin::v1::Figures& figures, bool observed) {
  (observed ? observing_ : scheduling_).count(figures);
}

void Metrics::count_finished(const scheduler::Event& event, const event::Finished& finished) {
  pick(event.prefetch ? prefetches_ : series_of(event.registry).finished, finished.result)
      .Increment();
  if (finished.result == scheduler::PullResult::queue_full) return;
  if (!event.prefetch) pick(queue_wait_, event.priority).Observe(to_seconds(finished.queued));
  if (finished.result != scheduler::PullResult::success || finished.follows_prefetch) return;
  download_time_.Observe(to_seconds(finished.downloading));
  unpack_time_.Observe(to_seconds(finished.unpacking));
}

void Metrics::count_call(Method method, int code, Duration elapsed) {
  constexpr int unknown = 2;
  if (static_cast<std::size_t>(code) >= code_count) code = unknown;
  const auto index = static_cast<std::size_t>(method);
  std::atomic<Counter*>& series = call_series_.at(index).at(code);
  if (series == nullptr) {
    series =
        &calls_.Add({{"method", method_names().at(index)}, {"code", std::string{code_name(code)}}});
  }
  series.load()->Increment();
  pick(call_time_, method).Observe(to_seconds(elapsed));
}

std::string Metrics::render(const scheduler::Summary& summary, const Warmth& warmth) {
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(sample_scheduler(summary)) +
         serializer.Serialize(sample_warmth(warmth)) + serializer.Serialize(registry_.Collect()) +
         serializer.Serialize(sample_process());
}

}  // namespace pulld::telemetry
