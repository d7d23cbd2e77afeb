#include "report_metrics.hpp"

#include <cstdint>

namespace pulld::telemetry {
namespace {

struct Family {
  const char* name;
  const char* help;
};

constexpr Family calls{"pulld_pod_calls_total", "Pods' PullImage calls, by how they ended."};
constexpr Family phases{"pulld_pod_wait_phase_seconds_total", "Time that pods waited, by phase."};
constexpr Family survived{"pulld_survived_total", "Stalls and retries of pulls that succeeded."};
constexpr Family saved{"pulld_saved_bytes_total", "Bytes not fetched, by merging or cancelling."};
constexpr Family lost{"pulld_lost_bytes_total", "Bytes fetched twice, as pulld paused the pull."};
constexpr Family unmeasured{"pulld_unmeasured_total",
                            "Merges, cancels and paused pulls whose bytes are not known."};

struct Label {
  const char* name;
  const char* value;
};

struct Sample {
  Sample(Family of, Label with, double amount) : family{of}, label{with}, value{amount} {}
  Sample(Family of, Label with, std::int64_t amount)
      : Sample{of, with, static_cast<double>(amount)} {}

  Family family;
  Label label;
  double value;
};

std::vector<Sample> samples_of(const admin::v1::Figures& figures) {
  const admin::v1::WaitTimes& waited = figures.waited();
  return {{calls, {"outcome", "served"}, figures.calls_served()},
          {calls, {"outcome", "failed"}, figures.calls_failed()},
          {calls, {"outcome", "cancelled"}, figures.calls_cancelled()},
          {calls, {"outcome", "refused"}, figures.calls_refused()},
          {phases, {"phase", "queued"}, waited.queued()},
          {phases, {"phase", "downloading"}, waited.downloading()},
          {phases, {"phase", "unpacking"}, waited.unpacking()},
          {phases, {"phase", "retrying"}, waited.retrying()},
          {phases, {"phase", "downloading_or_unpacking"}, waited.downloading_or_unpacking()},
          {survived, {"trouble", "stall"}, figures.stalls().survived()},
          {survived, {"trouble", "retry"}, figures.retries().survived()},
          {saved, {"cause", "merging"}, figures.merged().bytes()},
          {saved, {"cause", "cancelling"}, figures.cancelled().bytes()},
          {lost, {"cause", "pausing"}, figures.paused().bytes()},
          {unmeasured, {"cause", "merging"}, figures.merged().unmeasured()},
          {unmeasured, {"cause", "cancelling"}, figures.cancelled().unmeasured()},
          {unmeasured, {"cause", "pausing"}, figures.paused().unmeasured()}};
}

}  // namespace

ReportMetrics::ReportMetrics(prometheus::Registry& registry, const char* mode,
                             const prometheus::Histogram::BucketBoundaries& buckets)
    : waits_{prometheus::BuildHistogram()
                 .Name("pulld_pod_wait_seconds")
                 .Help("Time from a pod's PullImage call to its answer.")
                 .Register(registry)
                 .Add({{"mode", mode}}, buckets)} {
  for (const Sample& sample : samples_of({})) {
    auto& family = prometheus::BuildCounter()
                       .Name(sample.family.name)
                       .Help(sample.family.help)
                       .Register(registry);
    counters_.push_back(&family.Add({{"mode", mode}, {sample.label.name, sample.label.value}}));
  }
}

void ReportMetrics::count(const admin::v1::Figures& figures) {
  auto counter = counters_.begin();
  for (const Sample& sample : samples_of(figures)) (*counter++)->Increment(sample.value);
  if (figures.calls_served() + figures.calls_failed() + figures.calls_cancelled() > 0) {
    waits_.Observe(figures.longest_wait_seconds());
  }
}

}  // namespace pulld::telemetry
