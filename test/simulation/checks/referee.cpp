#include "simulation/checks/referee.hpp"

#include <algorithm>

#include "pulld/base/limits.hpp"
#include "pulld/base/overloaded.hpp"
#include "simulation/model/words.hpp"

namespace pulld::simulation {
namespace {

using namespace scheduler;

void require(bool kept, const char* promise) {
  if (!kept) throw BrokenPromise{promise};
}

}  // namespace

Referee::Referee(const Scenario& scenario, const std::vector<Call>& calls)
    : scenario_{scenario}, calls_{calls}, registries_(scenario.registries.size()) {
  reloaded(scenario.policy);
}

const Call& Referee::call(CallerId caller) const {
  return calls_.at(static_cast<std::size_t>(caller));
}

Referee::Record& Referee::record_of(PullId pull) {
  const auto found = pulls_.find(pull);
  require(found != pulls_.end(), "an effect names a pull that is over");
  return found->second;
}

std::optional<Outcome> Referee::last_outcome(PullId pull) const {
  return pulls_.at(pull).last_reply.outcome;
}

void Referee::reloaded(const Policy& policy) {
  policy_ = policy;
  has_observed_ |= policy.observe_only;
  if (policy.observe_only) {
    policy_.registries.clear();
    policy_.max_slow = 0;
  } else if (policy.pull_timeout > Duration{}) {
    shortest_timeout_ = std::min(shortest_timeout_, to_seconds(policy.pull_timeout));
  }
  inherited_ = node_.in_flight;
  node_.tokens_owed = 0;
  for (Usage& registry : registries_) registry.tokens_owed = 0;
}

void Referee::submitted(CallerId caller) {
  waiting_[caller] = ++arrivals_;
  const Pod& pod = scenario_.pods[call(caller).pod];
  ++queued_[pod.pod_namespace].callers;
  queued_[pod.pod_namespace].bytes += pod.request_bytes;
}

void Referee::withdrawn(CallerId caller) {
  waiting_.erase(caller);
  const Pod& pod = scenario_.pods[call(caller).pod];
  --queued_[pod.pod_namespace].callers;
  queued_[pod.pod_namespace].bytes -= pod.request_bytes;
}

void Referee::mark_stopped(Record& record) {
  require(record.running, "a pull that was not running was stopped");
  record.running = false;
  --node_.in_flight;
  --registries_[scenario_.images[call(record.latest.caller).image].registry].in_flight;
}

void Referee::ended(PullId pull, Outcome outcome) {
  Record& record = record_of(pull);
  mark_stopped(record);
  record.latest.outcome = outcome;
  record.last_reply = record.latest;
}

void Referee::observed(const Progress& progress) {
  const auto pull = pulls_.find(progress.pull);
  if (pull == pulls_.end()) return;
  // The next attempt may have to fetch another image, whose manifest has yet to show.
  if (scenario_.images[call(pull->second.latest.caller).image].moves_at < never) return;
  const auto complete = [](const LayerProgress& layer) {
    return layer.offset == layer.size && !layer.partial;
  };
  pull->second.only_unpacking = progress.sized && !progress.fetching_metadata &&
                                std::ranges::all_of(progress.layers, complete);
}

void Referee::check_limits(double now, Usage& usage, std::optional<int> slots,
                           RateLimit rate) const {
  ++usage.in_flight;
  require(!slots || usage.in_flight <= inherited_ + *slots + policy_.max_slow,
          "more pulls are in flight than the limit allows");
  if (rate.qps == 0) return;
  usage.tokens_owed = std::max(0.0, usage.tokens_owed - rate.qps * (now - usage.counted_at)) + 1;
  usage.counted_at = now;
  require(usage.tokens_owed <= rate.burst + 1e-4, "a pull started without a token");
}

void Referee::check_start(double now, const StartAttempt& start) {
  Record& record = record_of(start.pull);
  require(!record.running, "a pull was started twice");
  require(waiting_.contains(start.caller), "a pull was started for a caller that had left");
  record.latest = {.caller = start.caller, .arrivals_before = arrivals_};
  record.running = true;
  record.only_unpacking = false;

  // The kubelet spends no second token on a pod's next login.
  const bool may_be_next_login = policy_.observe_only && scenario_.fetches_ahead &&
                                 !scenario_.pods[call(start.caller).pod].credentials.empty();
  check_limits(now, node_, policy_.max_parallel, may_be_next_login ? RateLimit{} : policy_.rate);
  const Image& image = scenario_.images[call(start.caller).image];
  const auto own = policy_.registries.find(host_of(image));
  const RegistryLimits limits = own == policy_.registries.end() ? RegistryLimits{} : own->second;
  check_limits(now, registries_[image.registry], limits.max_parallel, limits.rate);
}

// Slowness, a dead connection and a refusal of Range are no excuse for an error.
bool Referee::may_fail(const Call& asked) const {
  const Image& image = scenario_.images[asked.image];
  const Remote& remote = scenario_.registries[image.registry];
  const bool only_slow = image.fault == Fault::cold || image.fault == Fault::fills;
  const bool runtime_gives_up = scenario_.runtime == Runtime::containerd_2 &&
                                (only_slow ? image.delay : 0) + remote.manifest_delay > 30;
  // CRI-O shows nothing before a layer's first byte, so the four requests up to that are one wait.
  const double first_byte =
      (only_slow ? image.delay : 0) + 2 * remote.manifest_delay + 4 * remote.dead_mirror;
  const bool times_out_unseen = scenario_.runtime == Runtime::crio &&
                                first_byte + 1 >= to_seconds(scenario_.policy.progress_timeout);
  const bool healthy = image.fault == Fault::none || image.fault == Fault::stall_once ||
                       image.fault == Fault::hiccup || only_slow;
  const bool credentials_expire =
      asked.asked < remote.credentials_expire_at && remote.credentials_expire_at < never;
  // The runtime alone resumes a layer too, when it takes that over from a pull that has ended.
  const bool passed_on =
      has_observed_ && (!scenario_.outages.empty() || remote.range == Range::refused);
  return !healthy || passed_on || runtime_gives_up || times_out_unseen || credentials_expire ||
         image.rejection || remote.rejection || !scenario_.disk_full.empty() ||
         scenario_.disk.total > 0 || std::ranges::any_of(scenario_.pods, &Pod::bypasses_pulld);
}

void Referee::check_reply(const Answer& answer) const {
  const Attempt& reply = pulls_.at(answer.pull).last_reply;
  require(reply.outcome.has_value() &&
              (reply.outcome == Outcome::success) == (answer.result == PullResult::success),
          "an answer is not the runtime's");
  const Call& asked = call(answer.caller);
  const Call& sent = call(reply.caller);
  // Nobody hears a prefetch's answer.
  if (asked.prefetch) return;
  require(!sent.prefetch, "a prefetch's attempt answered the kubelet");
  require(sent.image == asked.image &&
              credentials_of(scenario_, sent) == credentials_of(scenario_, asked),
          "a caller got another's pull");
  require(scenario_.images[asked.image].by_digest ||
              waiting_.at(answer.caller) <= reply.arrivals_before,
          "a tag was resolved before its caller asked");
}

void Referee::check_queue_full(const Pod& pod) const {
  const Queued& own = queued_.at(pod.pod_namespace);
  Queued all;
  Queued most;
  for (const auto& [name, queued] : queued_) {
    all = {all.callers + queued.callers, all.bytes + queued.bytes};
    most = {std::max(most.callers, queued.callers), std::max(most.bytes, queued.bytes)};
  }
  require(all.callers > limits::waiting_callers || all.bytes > limits::waiting_request_bytes,
          "a caller was turned away from a queue that had room");
  require(own.callers == most.callers || own.bytes == most.bytes,
          "one namespace filled the queue for another");
}

void Referee::check_answer(double now, const Answer& answer) {
  require(waiting_.contains(answer.caller), "a caller was answered twice, or after it left");
  const Call& asked = call(answer.caller);
  if (answer.result == PullResult::queue_full) {
    check_queue_full(scenario_.pods[asked.pod]);
  } else if (answer.result == PullResult::shutdown) {
    require(now >= scenario_.shutdown_at.value_or(never), "a healthy pull failed");
  } else if (answer.result == PullResult::timeout) {
    require(now - asked.asked >= shortest_timeout_ - 1e-4, "a caller timed out early");
  } else {
    require(pulls_.contains(answer.pull), "an effect names a pull that is over");
    if (answer.result == PullResult::success || answer.result == PullResult::error) {
      check_reply(answer);
    }
    require(answer.result == PullResult::success || asked.prefetch || may_fail(asked),
            "a healthy pull failed");
  }
  withdrawn(answer.caller);
}

void Referee::check_event(const Event& event) {
  for (const auto* text : {&event.image, &event.registry, &event.pod_name, &event.pod_namespace}) {
    require(text->find("secret") == std::string::npos, "credentials reached an event");
  }
  // A caller that is turned away has no pull.
  const auto* finished = std::get_if<event::Finished>(&event.what);
  if (finished != nullptr && finished->result == PullResult::queue_full) return;
  if (std::holds_alternative<event::Queued>(event.what)) pulls_[event.pull];
  const Record& record = record_of(event.pull);
  require(!policy_.observe_only || !std::holds_alternative<event::GaveUpSlot>(event.what),
          "a pull gave up its slot while pulld only observed");
  require(!std::holds_alternative<event::Paused>(event.what) || !record.only_unpacking ||
              event.prefetch,
          "a pull was paused with only unpacking left");
}

void Referee::check(double now, const Effect& effect) {
  std::visit(Overloaded{[&](const StartAttempt& start) { check_start(now, start); },
                        [&](const StopAttempt& stop) { mark_stopped(record_of(stop.pull)); },
                        [&](const Answer& answer) { check_answer(now, answer); },
                        [&](const Release& release) {
                          require(!record_of(release.pull).running, "a running pull was released");
                          pulls_.erase(release.pull);
                        },
                        [&](const Event& event) { check_event(event); }, [](const auto&) {}},
             effect);
}

void Referee::check_nothing_left() const {
  require(waiting_.empty(), "a caller was never answered");
  require(pulls_.empty(), "a pull was never released");
}

}  // namespace pulld::simulation
