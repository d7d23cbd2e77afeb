#include "order.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace pulld::scheduler {
namespace {

// An assumed rate would make deadlines later than they may be.
Duration unpack_time(const Estimates& estimates, const Pull& pull) {
  return estimates.node().unpack_measured ? std::max(Duration{}, estimates.unpack_time(pull))
                                          : Duration{};
}

// The time that a set of pulls needs, in which a layer that several of them lack counts once.
class Backlog {
 public:
  Backlog(const Estimates& estimates, double unsized) : estimates_{estimates}, unsized_{unsized} {}

  void add(const Pull& pull) { change(pull, +1); }
  void remove(const Pull& pull) { change(pull, -1); }

  [[nodiscard]] double unsized() const { return unsized_; }

  // Until all are done, on the link or on this pull's registry.
  [[nodiscard]] double seconds(const Pull& pull) const {
    return std::max({on_node_, on_cores_, on_registry_.at(pull.registry)});
  }

  // What the pull lacks, with each shared layer divided among its pulls.
  [[nodiscard]] double bytes_of(const Pull& pull) const {
    double sum = assumed_bytes(pull);
    for (const Layer& layer : pull.download().layers()) {
      if (layer.remaining() > 0)
        sum += static_cast<double>(layer.remaining()) / layers_.at(layer.digest).pulls;
    }
    return sum;
  }

  // With shared permits a slow registry holds up the others too.
  [[nodiscard]] double node_rate(const Pull& pull) const {
    const auto permits = estimates_.node().permits.count();
    if (!permits) return estimates_.usual_link_rate();
    return std::min(estimates_.proven_path_rate(pull),
                    *permits * estimates_.proven_stream_rate(pull));
  }

 private:
  struct Shared {
    const Pull* first;
    Bytes remaining;
    int pulls = 0;
  };

  [[nodiscard]] double assumed_bytes(const Pull& pull) const {
    return pull.download().sized() || needs_no_bytes(pull) ? 0 : unsized_;
  }

  void count(const Pull& pull, double bytes) {
    on_node_ += bytes / node_rate(pull);
    on_registry_[pull.registry] += bytes / estimates_.proven_path_rate(pull);
  }

  void change(const Pull& pull, int by) {
    on_cores_ += by * to_seconds(unpack_time(estimates_, pull)) / estimates_.unpacks_at_once();
    count(pull, by * assumed_bytes(pull));
    for (const Layer& layer : pull.download().layers()) {
      if (layer.remaining() == 0) continue;
      Shared& shared =
          layers_.try_emplace(layer.digest, Shared{&pull, layer.remaining()}).first->second;
      const int before = std::exchange(shared.pulls, shared.pulls + by);
      if (before == 0 || shared.pulls == 0)
        count(*shared.first, by * static_cast<double>(shared.remaining));
    }
  }

  const Estimates& estimates_;
  double unsized_;
  std::unordered_map<std::string_view, Shared> layers_;
  double on_node_ = 0;
  double on_cores_ = 0;
  std::map<const Registry*, double> on_registry_;
};

struct Job {
  Ranked ranked;
  double key = 0;  // The lowest goes first, deadlines permitting.
  double deadline = std::numeric_limits<double>::infinity();  // In seconds from now.
  double tail = 0;  // By how much its longest layer would outlast the backlog, if it went last.
};

// What these callers' pulls lack, but for one. An image that several pods want is divided among
// them.
double bytes_lacked(const std::map<std::uint64_t, const Caller*>& callers, const Pull* except,
                    double unsized) {
  double sum = 0;
  for (const auto& [sequence, caller] : callers) {
    const Pull& pull = *caller->pull;
    if (&pull == except || needs_no_bytes(pull)) continue;
    const Download& download = pull.download();
    sum += (download.sized() ? static_cast<double>(download.remaining()) : unsized) / pull.pods();
  }
  return sum;
}

// A pod runs only when its last image is there. This is the least that one of the pull's pods lacks
// beside the pull. For a prefetch it includes the pull, so that a pod's prefetches rank alike and
// stay in their order of need.
double rest_of_pod(const Tuning& tuning, const Pull& pull, double unsized) {
  std::optional<double> least;
  int left = tuning.rules.rank_by_pod ? tuning.pods_per_pull : 0;
  for (const auto& [sequence, caller] : pull.callers) {
    if (left-- == 0) break;
    if (caller->pod == nullptr) return 0;
    const double bytes = pull.is_prefetch()
                             ? bytes_lacked(caller->pod->waiting, nullptr, unsized) +
                                   bytes_lacked(caller->pod->prefetches, nullptr, unsized)
                             : bytes_lacked(caller->pod->prefetches, &pull, unsized);
    least = std::min(least.value_or(bytes), bytes);
  }
  return least.value_or(0);
}

Job job_of(const Estimates& estimates, const Flow& flow, Pull& pull, const Backlog& backlog) {
  const Tuning& tuning = estimates.tuning();
  const bool sized = pull.download().sized();
  const double bytes = backlog.bytes_of(pull);
  const double seconds = bytes / backlog.node_rate(pull);
  Job job{{.pull = &pull,
           .flow = &flow,
           .work = bytes,
           .needs = sized ? estimates.download_time(pull) : from_seconds(seconds)}};
  const bool by_arrival = estimates.context().policy.order == PullOrder::arrival;
  // Pulls of about one size keep their order of arrival, or one would be paused for its equal.
  const double rounded = bytes - std::remainder(bytes, static_cast<double>(tuning.same_size));
  job.key = pull.rechecks_tag && bytes == 0 ? -1
            : by_arrival                    ? static_cast<double>(pull.id)
                                            : rounded / backlog.node_rate(pull) /
                               (tuning.rules.weigh_by_pods ? pull.pods() : 1);
  if (!by_arrival && job.key >= 0) {
    const double rest = rest_of_pod(tuning, pull, backlog.unsized()) / estimates.usual_link_rate();
    job.key = pull.is_prefetch() ? rest : job.key + (needs_no_bytes(pull) ? 0 : rest);
  }
  // A retry that no pause can take back is the worse bet beside a first attempt.
  if (!estimates.context().runtime.traits.can_resume && pull.attempts.failures.since) {
    job.key = std::numeric_limits<double>::max();
  }
  if (by_arrival || !tuning.rules.deadlines || !estimates.node().link.known() ||
      pull.verdict.phase == Phase::unpacking || pull.is_prefetch()) {
    return job;
  }

  job.deadline = flow.baseline.time_left(estimates, pull, seconds) + to_seconds(tuning.lateness);
  // A pull that runs stays ahead, or two would take turns at every step.
  const Duration setup = estimates.setup(pull);
  job.deadline -=
      to_seconds(pull.running() ? scaled(setup, tuning.pause_margin) + tuning.moment : setup);
  if (sized)
    job.ranked.spare = from_seconds(job.deadline) -
                       std::max(estimates.shortest_time(pull), unpack_time(estimates, pull));
  if (job.ranked.overdue() && estimates.node().permits.count())
    job.tail = std::max(0.0, to_seconds(estimates.shortest_time(pull)) - seconds);
  return job;
}

// Smith's rule: the last place goes to the longest job that can afford it, and so on backwards.
void meet_deadlines(std::vector<Job>& jobs, Backlog& backlog) {
  const auto lateness = [&](const Job& job) {
    return std::max(0.0, backlog.seconds(*job.ranked.pull) + job.tail - job.deadline);
  };
  for (auto last = jobs.rbegin(); last != jobs.rend(); ++last) {
    auto chosen = last;
    double least = lateness(*chosen);
    for (auto other = std::next(last); other != jobs.rend() && least > 0; ++other) {
      if (lateness(*other) < least) least = lateness(*(chosen = other));
    }
    backlog.remove(*chosen->ranked.pull);
    std::rotate(last, chosen, std::next(chosen));
  }
}

}  // namespace

bool needs_no_bytes(const Pull& pull) {
  return !pull.download().sized() && (pull.measured.present || pull.rechecks_tag);
}

std::vector<Ranked> order_within(const Estimates& estimates, const Flow& flow,
                                 std::vector<Pull*> pulls, double unsized) {
  const auto first_stuck = std::stable_partition(
      pulls.begin(), pulls.end(), [](const Pull* pull) { return !pull->ranks_last(); });
  const std::span healthy{pulls.begin(), first_stuck};
  const std::span stuck{first_stuck, pulls.end()};
  Backlog backlog{estimates, unsized};
  for (const Pull* pull : healthy) backlog.add(*pull);
  std::vector<Job> jobs;
  for (Pull* pull : healthy) jobs.push_back(job_of(estimates, flow, *pull, backlog));
  std::ranges::stable_sort(jobs, {}, [](const Job& job) {
    return std::pair{!job.ranked.overdue(), job.key};
  });
  // Only the status ranks more, and may be approximate.
  if (std::ssize(jobs) <= 4L * estimates.tuning().most_ranked) meet_deadlines(jobs, backlog);

  std::vector<Ranked> order;
  order.reserve(pulls.size());
  for (const Job& job : jobs) order.push_back(job.ranked);
  std::ranges::stable_sort(stuck, {}, &Pull::placed_at);
  for (Pull* pull : stuck) {
    order.push_back({.pull = pull, .flow = &flow, .needs = estimates.download_time(*pull)});
  }
  return order;
}

}  // namespace pulld::scheduler
