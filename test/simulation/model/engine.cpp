#include "simulation/model/engine.hpp"

#include <algorithm>
#include <utility>

#include "simulation/model/words.hpp"

namespace pulld::simulation {
namespace {

using namespace scheduler;

constexpr Instant epoch = Instant{} + std::chrono::hours{1};
// A call to a runtime that hangs fails after this long, and pulld then knows of the hang.
constexpr double call_timeout = 5;
constexpr std::uint64_t inspection_stream = 9;

Policy tampered(Policy policy, const Hooks& hooks) {
  if (hooks.policy) hooks.policy(policy);
  return policy;
}

Node::Key key_of(PullId pull) {
  return static_cast<Node::Key>(pull);
}

}  // namespace

Engine::Engine(const Scenario& scenario, const Hooks& hooks, Agenda& agenda, Node& node,
               Kubelet& kubelet)
    : scenario_{scenario},
      hooks_{hooks},
      agenda_{agenda},
      node_{node},
      kubelet_{kubelet},
      scheduler_{tampered(scenario.policy, hooks), scenario.cores, scenario.seed, hooks.tuning},
      referee_{scenario, kubelet.calls()},
      dice_{scenario.seed, inspection_stream},
      trace_{hooks, agenda, kubelet.calls()} {
  report_runtime();
  const auto report_at = [this](double time) { agenda_.at(time, [this] { report_runtime(); }); };
  for (const Period& outage : scenario.outages) {
    report_at(outage.from);
    report_at(outage.to);
  }
  for (const Period& hang : scenario.hangs) {
    report_at(hang.from + call_timeout);
    report_at(hang.to);
  }
  plan_operator();
}

void Engine::plan_operator() {
  if (const auto at = scenario_.shutdown_at) {
    agenda_.at(*at, [this] { apply(scheduler_.shut_down(now())); });
  }
  for (const double at : scenario_.status_at) {
    agenda_.at(at, [this] {
      for (PullStatus& pull : scheduler_.status(now())) statuses_.push_back(std::move(pull));
    });
  }
  if (const auto& reload = scenario_.reload) {
    agenda_.at(reload->at, [this, &policy = reload->policy] {
      referee_.reloaded(policy);
      apply(scheduler_.reconfigure(now(), tampered(policy, hooks_)));
    });
  }
}

Instant Engine::now() const {
  return epoch + from_seconds(agenda_.now());
}

const Call& Engine::call_of(CallerId caller) const {
  return kubelet_.calls().at(static_cast<std::size_t>(caller));
}

bool Engine::has_leases() const {
  return scenario_.runtime == Runtime::containerd_1 || scenario_.runtime == Runtime::containerd_2;
}

void Engine::report_runtime() {
  const bool hung = std::ranges::any_of(scenario_.hangs, [this](const Period& hang) {
    return Period{hang.from + call_timeout, hang.to}.covers(agenda_.now());
  });
  const RuntimeState state{
      .reachable = !any_covers(scenario_.outages, agenda_.now()),
      .hung = hung,
      .traits = {.shows_progress = scenario_.runtime != Runtime::without_progress,
                 .can_resume = has_leases(),
                 .may_share_permits = scenario_.runtime == Runtime::containerd_2}};
  trace_.input(state);
  apply(scheduler_.set_runtime(now(), state));
}

// How much longer the runtime stays frozen.
double Engine::time_in_a_hang() const {
  for (const Period& hang : scenario_.hangs) {
    if (hang.covers(agenda_.now())) return hang.to - agenda_.now();
  }
  return 0;
}

void Engine::submit(std::size_t call) {
  const CallerId caller{call};
  const Call& asked = call_of(caller);
  const Pod& pod = scenario_.pods[asked.pod];
  const Image& image = scenario_.images[asked.image];
  Request request{.merge_key = image.name + "/" + credentials_of(scenario_, asked),
                  .image = image.name,
                  .registry = host_of(image),
                  .pod_namespace = pod.pod_namespace,
                  .pod_name = "pod" + std::to_string(asked.pod),
                  .priority = pod.priority,
                  .by_digest = image.by_digest,
                  .keeps_trying = pod.pre_pull,
                  .for_pod = !pod.pre_pull,
                  .bytes = pod.request_bytes,
                  .has_login = scenario_.fetches_ahead && !pod.credentials.empty(),
                  .pod_uid = std::to_string(asked.pod),
                  .pod_priority = pod.spec_priority,
                  .prefetch = asked.prefetch};
  if (const auto prefetch = kubelet_.prefetch_for(asked)) {
    request.takes_over = CallerId{*prefetch};
    request.prefetched = kubelet_.calls()[*prefetch].succeeded();
  }
  if (hooks_.request) hooks_.request(request);
  referee_.submitted(caller);
  apply(scheduler_.submit(now(), caller, request));
}

void Engine::withdraw(std::size_t call) {
  referee_.withdrawn(CallerId{call});
  apply(scheduler_.withdraw(now(), CallerId{call}));
}

void Engine::note_endings(const std::vector<Node::Ending>& endings) {
  unreported_.clear();
  for (const Node::Ending& ending : endings) unreported_.insert(ending.key);
}

void Engine::complete(const Node::Ending& ending) {
  if (unreported_.erase(ending.key) == 0) return;
  const PullId pull{ending.key};
  AttemptResult result{.outcome = ending.outcome,
                       .resolved = ending.resolved && ending.outcome != Outcome::success};
  if (scenario_.runtime != Runtime::without_progress) result.progress = look_at(pull);
  if (result.progress && !result.progress->visible) result.progress.reset();
  trace_.input(pull, result);
  referee_.ended(pull, ending.outcome);
  apply(scheduler_.complete(now(), pull, result));
}

double Engine::next_wakeup() const {
  const auto wakeup = scheduler_.next_wakeup();
  return wakeup ? to_seconds(*wakeup - epoch) + 1e-6 : never;
}

void Engine::wake() {
  apply(scheduler_.advance(now()));
}

void Engine::finish(Result& result) {
  referee_.check_nothing_left();
  result.most_disk_used = most_disk_used_;
  result.events = std::move(events_);
  result.statuses = std::move(statuses_);
}

std::optional<Progress> Engine::look_at(PullId pull) {
  const double time = agenda_.now();
  const bool fails = any_covers(scenario_.inspections.blind, time) ||
                     any_covers(scenario_.hangs, time) || any_covers(scenario_.outages, time) ||
                     dice_.chance(scenario_.inspections.failure_chance);
  if (fails) return Progress{.pull = pull, .visible = false};
  return node_.inspect(key_of(pull));
}

DiskSpace Engine::look_at_disk() {
  const Disk& disk = scenario_.disk;
  if (disk.total == 0) return {};
  const bool collected = agenda_.now() >= collected_at_;
  const double used = disk.used + node_.disk_use() - (collected ? disk.reclaimable : 0);
  most_disk_used_ = std::max(most_disk_used_, used);
  if (used > (1 - DiskReserve{}.share) * disk.total) {
    collected_at_ = std::min(collected_at_, agenda_.now() + disk.collected_after);
  }
  const auto free = static_cast<Bytes>(std::max(0.0, disk.total - used));
  return {.total = static_cast<Bytes>(disk.total),
          .free = free,
          .available = free,
          .holds_blobs = has_leases(),
          .holds_files = has_leases(),
          .reclaimable = static_cast<Bytes>(collected ? 0 : disk.reclaimable)};
}

void Engine::apply(Effects effects) {
  if (hooks_.effects) hooks_.effects(effects);
  for (const Effect& effect : effects) {
    trace_.effect(effect);
    referee_.check(agenda_.now(), effect);
    std::visit([this](const auto& one) { carry_out(one); }, effect);
  }
  trace_.status(scheduler_, now());
}

void Engine::carry_out(const StartAttempt& start) {
  const Call& call = call_of(start.caller);
  const double expiry =
      scenario_.registries[scenario_.images[call.image].registry].credentials_expire_at;
  node_.start(key_of(start.pull),
              {.image = call.image,
               .leased = has_leases(),
               .from_zero = start.from_zero,
               .credentials_expired = call.asked < expiry && expiry <= agenda_.now()});
}

void Engine::carry_out(const StopAttempt& stop) {
  unreported_.erase(key_of(stop.pull));
  node_.stop(key_of(stop.pull));
}

// The runtime is read half-way through an inspection, so a late one also brings old figures.
void Engine::carry_out(const Inspect& round) {
  const Inspections& inspections = scenario_.inspections;
  double delay = inspections.delay + std::min(call_timeout, 2 * time_in_a_hang());
  if (dice_.chance(inspections.late_chance)) delay += dice_.uniform(0, inspections.late_delay);
  agenda_.after(delay / 2, [this, delay, pulls = round.pulls] {
    std::vector<Progress> seen;
    for (const PullId pull : pulls) {
      if (auto progress = look_at(pull)) seen.push_back(std::move(*progress));
    }
    agenda_.after(delay / 2, [this, seen = std::move(seen), disk = look_at_disk()] {
      trace_.input(seen);
      for (const Progress& progress : seen) referee_.observed(progress);
      const bool pressed = any_covers(scenario_.io_pressure, agenda_.now());
      apply(scheduler_.observe(now(), seen, pressed ? 0.8 : 0, disk));
    });
  });
}

void Engine::carry_out(const CheckPresence& check) {
  const double hang = time_in_a_hang();
  agenda_.after(scenario_.inspections.delay + std::min(call_timeout, hang), [this, check, hang] {
    const bool present = hang < call_timeout && node_.has(call_of(check.caller).image);
    apply(scheduler_.report_presence(now(), check.pull, present));
  });
}

void Engine::carry_out(const Answer& answer) {
  const bool from_runtime =
      answer.result == PullResult::success || answer.result == PullResult::error;
  kubelet_.answer(static_cast<std::size_t>(answer.caller), answer.result,
                  from_runtime ? referee_.last_outcome(answer.pull) : std::nullopt);
}

void Engine::carry_out(const Release& release) {
  node_.release(key_of(release.pull), release.keep_bytes);
}

void Engine::carry_out(const Event& event) {
  if (std::holds_alternative<event::Downloaded>(event.what)) return;
  events_.push_back({agenda_.now(), event});
}

}  // namespace pulld::simulation
