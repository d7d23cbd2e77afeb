#pragma once

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <array>
#include <atomic>
#include <map>
#include <string>
#include <vector>

#include "pulld/telemetry/telemetry.hpp"
#include "report_metrics.hpp"

namespace pulld::telemetry {

// Every series pulld exports. docs/metrics.md lists them, and a test keeps the two in step.
class Metrics {
  // First, as every series lives in it.
  prometheus::Registry registry_;

 public:
  Metrics();

  void count(const scheduler::Event& event);
  void count(const admin::v1::Figures& figures, bool observed);
  void count_call(Method method, int code, Duration elapsed);
  std::string render(const scheduler::Summary& summary, const Warmth& warmth);

  using Counter = prometheus::Counter;
  using Gauge = prometheus::Gauge;
  using Histogram = prometheus::Histogram;
  // One series for each value of an enum, in its order.
  using Counters = std::vector<Counter*>;
  using Histograms = std::vector<Histogram*>;

  Gauge& runtime_reachable;
  Gauge& runtime_shows_progress;
  Gauge& leases;
  Gauge& idle_lease_bytes;
  Gauge& last_reload_successful;
  Gauge& using_last_good_config;
  Gauge& observe_only;
  Gauge& kubelet_seen;
  Gauge& failing_pods;
  Gauge& history_unsaved;
  Counters reloads;            // By whether it succeeded.
  Counters policy_violations;  // By whether it was only audited.
  Counters refused_connections;
  Counter& outage_fallbacks;

 private:
  static constexpr std::size_t method_count = static_cast<std::size_t>(Method::other) + 1;
  static constexpr std::size_t code_count = 17;

  struct RegistrySeries {
    Counters finished;
    std::map<scheduler::RetryCause, Counter*> retries;
    Counter& attempts;
    Counter& bytes;
    Counter& stalls;
    Counter& throttled;
  };
  RegistrySeries& series_of(const std::string& host);
  void count_finished(const scheduler::Event& event, const scheduler::event::Finished& finished);

  std::map<std::string, RegistrySeries> registries_;
  Counter& merges_;
  Counter& steps_aside_;
  Counter& token_waits_;
  Counter& token_wait_seconds_;
  Counters pauses_;
  Counters prefetches_;
  Histograms queue_wait_;
  Histogram& download_time_;
  Histogram& unpack_time_;
  prometheus::Family<Counter>& calls_;
  // Made on first use: most pairs of method and code never occur.
  std::array<std::array<std::atomic<Counter*>, code_count>, method_count> call_series_{};
  Histograms call_time_;
  ReportMetrics observing_;
  ReportMetrics scheduling_;
};

}  // namespace pulld::telemetry
