#include "simulation/checks/parity.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "simulation/model/dice.hpp"
#include "simulation/model/kubelet.hpp"
#include "simulation/model/world.hpp"

namespace pulld::simulation {
namespace {

using scheduler::Outcome;

constexpr double time_factor = 1.1;
constexpr double time_slack = 10;
constexpr double bytes_factor = 1.15;
constexpr double bytes_factor_without_range = 1.5;
constexpr double requests_factor = 3;
// pulld can tell a brief fault from a lasting one only by trying again. So it may keep an error to
// itself for this long, once for each pod,
constexpr double error_hold = 15;
// and may spend one try of its own beside each of the kubelet's on an image that cannot arrive.
constexpr double bytes_factor_in_vain = 2.2;

constexpr int reruns = 32;
constexpr std::uint64_t rerun_stream = 8;

// The calls for one container, in order.
struct Tries {
  std::vector<Call> calls;

  [[nodiscard]] bool got_image() const { return !calls.empty() && calls.back().succeeded(); }
  [[nodiscard]] bool failed_first() const { return !calls.empty() && calls.front().failed(); }
  [[nodiscard]] long failures() const { return std::ranges::count_if(calls, &Call::failed); }
};

Tries tries_of(const Result& result, std::size_t pod, std::size_t container) {
  Tries tries;
  for (const Call& call : result.calls) {
    if (call.pod == pod && call.container == container) tries.calls.push_back(call);
  }
  return tries;
}

// The HEAD request, the manifest, the config and each layer.
double requests_for_one_pull(const Image& image) {
  return static_cast<double>(3 + image.layers.size());
}

bool are_peers(const std::vector<Pod>& pods) {
  return std::ranges::all_of(pods, [&first = pods.front()](const Pod& pod) {
    return pod.pod_namespace == first.pod_namespace && pod.priority == first.priority;
  });
}

// Auto's ceiling counts as no limit if the runtime alone never had more pulls at once.
bool has_slots_for_all(const Scenario& scenario, const Result& alone) {
  const auto slots = scenario.policy.max_parallel;
  if (!slots || std::ssize(scenario.pods) <= *slots) return true;
  const auto fits = [&](const Call& call) {
    const auto open = [&](const Call& other) {
      return Period{other.asked, other.ended}.covers(call.asked);
    };
    return std::ranges::count_if(alone.calls, open) <= *slots;
  };
  return scenario.policy.adaptive && std::ranges::all_of(alone.calls, fits);
}

// The most that any pod can have waited for tokens. The bound on requests limits the attempts.
double time_for_tokens(scheduler::RateLimit rate, const Result& ours) {
  if (rate.qps == 0) return 0;
  return std::max(0.0, ours.count<scheduler::event::Started>() - rate.burst) / rate.qps;
}

// What became of one image, over all the pods that want it.
struct Fate {
  bool came_alone = false;
  bool came_with_pulld = false;
  // Alone it failed or hung at least once, or its pod did on an earlier container.
  bool held_up_alone = false;
  double hung_for = 0;
};

class Comparison {
 public:
  Comparison(const Scenario& scenario, const Result& alone, const Result& ours);
  // The verdict on everything but time.
  Parity judge();
  // For each pod, the share of its allowed time that it took.
  [[nodiscard]] const std::vector<double>& times() const { return times_; }

 private:
  void judge_pod(std::size_t pod);
  void judge_time(std::size_t pod, double alone, double ours, double excused);
  void judge_traffic();
  [[nodiscard]] bool is_excused(const Call& failure) const;
  [[nodiscard]] bool fails_before_any_byte(const Image& image) const;
  [[nodiscard]] double link_time_of_gains() const;

  const Scenario& scenario_;
  const Result& alone_;
  const Result& ours_;
  bool compares_time_;
  std::vector<Fate> fates_;
  std::vector<double> times_;
  Parity parity_;
};

Comparison::Comparison(const Scenario& scenario, const Result& alone, const Result& ours)
    : scenario_{scenario},
      alone_{alone},
      ours_{ours},
      compares_time_{are_peers(scenario.pods) && has_slots_for_all(scenario, alone)},
      fates_(scenario.images.size()),
      times_(scenario.pods.size()) {
  for (const Call& call : ours.calls) fates_[call.image].came_with_pulld |= call.succeeded();
  for (const Call& call : alone.calls) {
    fates_[call.image].came_alone |= call.succeeded();
    if (call.succeeded()) continue;
    const auto& images = scenario.pods[call.pod].images;
    const double hung_for = call.result ? 0 : call.ended - call.asked;
    for (auto i = call.container; i < images.size(); ++i) {
      fates_[images[i]].held_up_alone = true;
      fates_[images[i]].hung_for = std::max(fates_[images[i]].hung_for, hung_for);
    }
  }
}

// Alone, an image that fails or hangs leaves the link to the others. With pulld it may be cured,
// and then takes its share, as it would have from a healthy registry. So does the new image behind
// a tag that moved. The others may wait for as long as those bytes take.
double Comparison::link_time_of_gains() const {
  double seconds = 0;
  for (std::size_t i = 0; i < fates_.size(); ++i) {
    const Image& image = scenario_.images[i];
    const bool cured = fates_[i].held_up_alone && fates_[i].came_with_pulld;
    if (!cured && image.moves_at == never) continue;
    const Remote& remote = scenario_.registries[image.registry];
    seconds += image.missing_bytes() /
               std::min({scenario_.link_rate, remote.total_rate, remote.stream_rate});
  }
  return seconds;
}

// Credentials may run out while pulld holds a call, and the promise is then for the next try.
// Whether a try falls just before or just after the end of an outage is luck: a pod that pulld
// served sooner can ask for its next image too early.
bool Comparison::is_excused(const Call& failure) const {
  const Image& image = scenario_.images[failure.image];
  const Remote& remote = scenario_.registries[image.registry];
  const auto in_outage = [&](const std::optional<Rejection>& rejection) {
    return rejection && !rejection->times && rejection->period.to < never &&
           failure.asked < rejection->period.to;
  };
  const bool expired = failure.outcome == Outcome::unauthorized &&
                       Period{failure.asked, failure.ended}.covers(remote.credentials_expire_at);
  return expired || in_outage(image.rejection) || in_outage(remote.rejection);
}

// An error in the middle of a layer comes when the pull's turn has got it that far. Only an error
// that needs no share of the link can be expected as soon as without pulld.
bool Comparison::fails_before_any_byte(const Image& image) const {
  const auto early = [](const std::optional<Rejection>& rejection) {
    return rejection && rejection->stage != Stage::layer;
  };
  return image.fault == Fault::missing || image.fault == Fault::fills || early(image.rejection) ||
         early(scenario_.registries[image.registry].rejection);
}

void Comparison::judge_time(std::size_t pod, double alone, double ours, double excused) {
  if (!compares_time_) return;
  const double begun = scenario_.pods[pod].at;
  // A pod that is only a moment later can run into a hang of the runtime.
  for (const Period& hang : scenario_.hangs) {
    excused += std::max(0.0, std::min(hang.to, ours) - std::max(hang.from, alone));
  }
  const double share = (ours - begun) / (time_factor * (alone - begun) + time_slack + excused);
  times_[pod] = std::max(times_[pod], share);
}

void Comparison::judge_pod(std::size_t pod) {
  const std::size_t containers = scenario_.pods[pod].images.size();
  std::vector<std::pair<Tries, Tries>> sides;
  double excused = link_time_of_gains() + time_for_tokens(scenario_.policy.rate, ours_);
  bool met_an_error = false;
  for (std::size_t i = 0; i < containers; ++i) {
    const auto& [alone, ours] =
        sides.emplace_back(tries_of(alone_, pod, i), tries_of(ours_, pod, i));
    met_an_error |= alone.failures() > 0;
    // Where the runtime alone fails at once and pulld gets the image, the pod's other containers
    // wait for a download that they would otherwise have overtaken.
    if (containers > 1 && alone.failed_first() && ours.got_image()) {
      excused += ours.calls.back().ended - ours.calls.back().asked;
    }
    if (!alone.got_image()) continue;
    // The next try never comes if a later container hangs, so there is nothing to compare.
    if (!ours.got_image() && ours.failures() > 0 && is_excused(ours.calls.back()) &&
        scenario_.pods[pod].leaves_at)
      return;
    // A pod that is deleted while it waits has waited until then.
    const bool deleted =
        scenario_.pods[pod].leaves_at && ours.failures() < scenario_.pods[pod].tries;
    if (!ours.got_image() && !deleted) {
      parity_.broken.insert("an image that came alone did not with pulld");
    }
    const auto blamed = [this](const Call& call) { return call.failed() && !is_excused(call); };
    if (std::ranges::count_if(ours.calls, blamed) > alone.failures()) {
      parity_.broken.insert("a pod got an error that the runtime alone spared it");
    }
    for (auto extra = static_cast<std::size_t>(alone.failures()); extra + 1 < ours.calls.size();
         ++extra) {
      // The kubelet's back-off and its next try follow from the error.
      excused += ours.calls[extra + 1].ended - ours.calls[extra].ended;
    }
  }
  if (met_an_error) excused += error_hold;
  for (const auto& [alone, ours] : sides) {
    const auto deleted_at = scenario_.pods[pod].leaves_at;
    if (alone.got_image() && (ours.got_image() || deleted_at)) {
      judge_time(pod, alone.calls.back().ended,
                 ours.got_image() ? ours.calls.back().ended : *deleted_at, excused);
    }
    if (alone.failed_first() && ours.failed_first() &&
        alone.calls.front().outcome == ours.calls.front().outcome &&
        fails_before_any_byte(scenario_.images[alone.calls.front().image])) {
      // The last retry takes as long as the registry takes to answer.
      const Remote& remote =
          scenario_.registries[scenario_.images[alone.calls.front().image].registry];
      judge_time(pod, alone.calls.front().ended, ours.calls.front().ended,
                 excused + remote.manifest_delay + remote.dead_mirror);
    }
  }
}

// The sums are over all images, as a shared layer counts for whichever pull fetched it.
void Comparison::judge_traffic() {
  Traffic allowed;
  for (std::size_t i = 0; i < fates_.size(); ++i) {
    const Image& image = scenario_.images[i];
    const Fate& fate = fates_[i];
    Traffic base = alone_.traffic[i];
    // An image that only pulld gets, or the new one behind a tag, is a gain and not a cost.
    if ((fate.came_with_pulld && !fate.came_alone) || image.moves_at < never) {
      base.bytes += image.missing_bytes();
      const double attempts =
          image.fault == Fault::resets ? std::ceil(image.missing_bytes() / image.after) : 1;
      base.requests += attempts * requests_for_one_pull(image);
    }
    // Alone, a pull that hangs makes no further request. pulld may make as many as the kubelet
    // would have made on its back-off, had the runtime given up.
    if (fate.hung_for > 0) base.requests = std::max(base.requests, requests_for_one_pull(image));
    base.requests *= 1 + std::log2(1 + fate.hung_for / Kubelet::first_back_off);

    const bool resumes = scenario_.registries[image.registry].range == Range::honoured;
    const double factor = !fate.came_alone && !fate.came_with_pulld ? bytes_factor_in_vain
                          : resumes                                 ? bytes_factor
                                                                    : bytes_factor_without_range;
    // To fetch each byte once is no waste, even where the runtime alone never got that far.
    const double once = std::min(ours_.traffic[i].bytes, image.missing_bytes());
    allowed.bytes += std::max(factor * base.bytes, once);
    allowed.requests += requests_factor * base.requests;
  }
  parity_.bytes = ours_.bytes_sent() / std::max(1.0, allowed.bytes);
  parity_.requests = ours_.requests() / allowed.requests;
}

Parity Comparison::judge() {
  for (std::size_t pod = 0; pod < scenario_.pods.size(); ++pod) judge_pod(pod);
  judge_traffic();
  if (parity_.bytes > 1) parity_.broken.insert("too many bytes beside the runtime alone");
  if (parity_.requests > 1) parity_.broken.insert("too many requests beside the runtime alone");
  return parity_;
}

// The same scenario as it might go on another day.
Scenario with_noise(Scenario scenario, Dice& dice) {
  scenario.costs.overhead += dice.uniform(0, 0.05);
  for (Pod& pod : scenario.pods) pod.at += dice.uniform(0, 0.1);
  return scenario;
}

// Under shared permits a few milliseconds decide whose layers queue first, and so can change a
// pod's wait by minutes. No scheduler can foresee that, so a pod is late only if it is late beside
// every one of several runs of the runtime alone.
void discount_luck(const Scenario& scenario, const Result& ours, std::vector<double>& times) {
  Dice dice{scenario.seed, rerun_stream};
  for (int i = 0; i < reruns && std::ranges::max(times) > 1; ++i) {
    const Result alone = simulate_alone(with_noise(scenario, dice));
    Comparison rerun{scenario, alone, ours};
    rerun.judge();
    for (std::size_t pod = 0; pod < times.size(); ++pod) {
      times[pod] = std::min(times[pod], rerun.times()[pod]);
    }
  }
}

}  // namespace

Parity compare_with_runtime_alone(const Scenario& scenario, const Result& alone,
                                  const Result& ours) {
  Comparison comparison{scenario, alone, ours};
  Parity parity = comparison.judge();
  std::vector<double> times = comparison.times();
  if (scenario.runtime == Runtime::containerd_2) discount_luck(scenario, ours, times);
  const auto worst = std::ranges::max_element(times);
  parity.time = *worst;
  parity.worst_pod = worst - times.begin();
  if (parity.time > 1) parity.broken.insert("a pod waited too long beside the runtime alone");
  return parity;
}

}  // namespace pulld::simulation
