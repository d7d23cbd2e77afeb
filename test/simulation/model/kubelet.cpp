#include "simulation/model/kubelet.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace pulld::simulation {
namespace {

constexpr double longest_back_off = 300;

}  // namespace

Kubelet::Kubelet(const Scenario& scenario, std::optional<int> slots, Agenda& agenda,
                 ImageService service)
    : scenario_{scenario},
      agenda_{agenda},
      service_{std::move(service)},
      free_slots_{slots.value_or(std::numeric_limits<int>::max())},
      workers_(scenario.pods.size()),
      waits_(scenario.pods.size()) {
  for (std::size_t pod = 0; pod < scenario.pods.size(); ++pod) {
    workers_[pod].containers.resize(scenario.pods[pod].images.size());
    const Pod& spec = scenario.pods[pod];
    if (scenario.fetches_ahead && !spec.pre_pull && !spec.bypasses_pulld) {
      agenda_.at(spec.at, [this, pod] { fetch_ahead(pod); });
    }
    agenda_.at(spec.at + spec.asks_after, [this, pod] { sync(pod); });
    if (const auto leaves_at = scenario.pods[pod].leaves_at) {
      agenda_.at(*leaves_at, [this, pod] { remove(pod); });
    }
  }
}

void Kubelet::fetch_ahead(std::size_t pod) {
  Worker& worker = workers_[pod];
  for (std::size_t i = 0; i < worker.containers.size() && !worker.gone; ++i) {
    worker.containers[i].prefetch = calls_.size();
    calls_.push_back({.pod = pod,
                      .container = i,
                      .image = scenario_.pods[pod].images[i],
                      .asked = agenda_.now(),
                      .ended = never,
                      .prefetch = true});
    service_.pull(calls_.size() - 1);
  }
}

std::optional<std::size_t> Kubelet::prefetch_for(const Call& call) const {
  return call.prefetch ? std::nullopt : workers_[call.pod].containers[call.container].prefetch;
}

void Kubelet::drop_prefetch(const Container& container) {
  if (!container.prefetch || calls_[*container.prefetch].ended < never) return;
  calls_[*container.prefetch].ended = agenda_.now();
  service_.hang_up(*container.prefetch);
}

void Kubelet::sync(std::size_t pod) {
  Worker& worker = workers_[pod];
  if (worker.gone) return;
  const auto wanted = [&](const Container& container) {
    return !container.has_image && container.failures < scenario_.pods[pod].tries;
  };
  for (; worker.next < worker.containers.size(); ++worker.next) {
    const Container& container = worker.containers[worker.next];
    if (!wanted(container) || agenda_.now() < container.not_before) continue;
    worker.call = calls_.size();
    queue_.push_back(calls_.size());
    calls_.push_back({.pod = pod,
                      .container = worker.next,
                      .image = scenario_.pods[pod].images[worker.next],
                      .asked = agenda_.now()});
    ++worker.next;
    fill_slots();
    return;
  }
  worker.next = 0;
  double due = never;
  for (const Container& container : worker.containers) {
    if (wanted(container)) due = std::min(due, container.not_before);
  }
  if (due < never) agenda_.at(std::max(due, agenda_.now()), [this, pod] { sync(pod); });
}

void Kubelet::fill_slots() {
  while (free_slots_ > 0 && !queue_.empty()) {
    const std::size_t call = queue_.front();
    queue_.pop_front();
    --free_slots_;
    service_.pull(call);
    drop_prefetch(workers_[calls_[call].pod].containers[calls_[call].container]);
  }
}

void Kubelet::remove(std::size_t pod) {
  workers_[pod].gone = true;
  for (const Container& container : workers_[pod].containers) drop_prefetch(container);
  const auto call = std::exchange(workers_[pod].call, std::nullopt);
  if (!call) return;
  calls_[*call].ended = agenda_.now();
  if (std::erase(queue_, *call) > 0) return;
  ++free_slots_;
  service_.hang_up(*call);
  fill_slots();
}

void Kubelet::answer(std::size_t call, scheduler::PullResult result,
                     std::optional<scheduler::Outcome> outcome) {
  Call& answered = calls_[call];
  answered.ended = agenda_.now();
  answered.result = result;
  answered.outcome = outcome;
  if (answered.prefetch) return;
  const std::size_t pod = answered.pod;
  Worker& worker = workers_[pod];
  worker.call.reset();
  Container& container = worker.containers[answered.container];
  container.has_image = answered.succeeded();
  if (!container.has_image) {
    container.not_before =
        agenda_.now() + std::min(longest_back_off, std::ldexp(first_back_off, container.failures));
    ++container.failures;
  }
  if (std::ranges::all_of(worker.containers, &Container::has_image)) {
    waits_[pod] = agenda_.now() - scenario_.pods[pod].at;
  }
  ++free_slots_;
  const double runs_for = answered.container == 0 ? scenario_.pods[pod].init_time : 0;
  // The service is in the middle of its own step, so nothing calls it from here.
  agenda_.after(0, [this, pod, runs_for] {
    if (waits_[pod] && scenario_.ends_with_pod == pod) {
      for (std::size_t other = workers_.size(); other-- > 0;) remove(other);
    }
    fill_slots();
    if (runs_for == 0) return sync(pod);
    agenda_.after(runs_for, [this, pod] { sync(pod); });
  });
}

}  // namespace pulld::simulation
