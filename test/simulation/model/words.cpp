#include "simulation/model/words.hpp"

#include <fmt/core.h>

#include <array>
#include <boost/core/demangle.hpp>
#include <typeinfo>

#include "pulld/scheduler/names.hpp"

namespace pulld::simulation {
namespace {

// A flood is described by its first pods and images only.
constexpr std::size_t most_listed = 30;

template <class Enum, std::size_t Size>
std::string_view pick(Enum value, const std::array<const char*, Size>& words) {
  return words.at(static_cast<std::size_t>(value));
}

template <class... Values>
std::string when(bool shown, fmt::format_string<const Values&...> format, const Values&... values) {
  return shown ? fmt::format(format, values...) : "";
}

std::string describe(const std::optional<Rejection>& rejection) {
  if (!rejection) return "";
  return fmt::format(
      ", {} on the {} from {:.1f} to {:.1f} s{}", rejection->status, word(rejection->stage),
      rejection->period.from, rejection->period.to,
      when(rejection->times.has_value(), ", {} times", rejection->times.value_or(0)));
}

std::string describe(const scheduler::Policy& policy) {
  return fmt::format("{} slots",
                     policy.max_parallel ? std::to_string(*policy.max_parallel) : "all") +
         when(policy.adaptive, ", auto") + when(policy.observe_only, ", only observes") +
         when(policy.rate.qps > 0, ", {:.1f} tokens/s, burst {}", policy.rate.qps,
              policy.rate.burst) +
         when(policy.order == scheduler::PullOrder::arrival, ", by arrival") +
         fmt::format(", {} slow after {:.0f} s", policy.max_slow,
                     to_seconds(policy.slow_threshold)) +
         when(policy.pull_timeout > Duration{}, ", timeout {:.0f} s",
              to_seconds(policy.pull_timeout)) +
         when(!policy.registries.empty(), ", limits for a registry");
}

std::string describe(const Remote& remote) {
  return fmt::format("{:.0f} ms", remote.latency * 1e3) +
         when(remote.stream_rate < 1e12, ", {:.2f} MB/s a stream", remote.stream_rate / 1e6) +
         when(remote.total_rate < 1e12, ", {:.2f} MB/s in all", remote.total_rate / 1e6) +
         when(remote.range == Range::ignored, ", ignores Range") +
         when(remote.range == Range::refused, ", refuses Range with {}", remote.range_status) +
         when(remote.manifest_delay > 0, ", manifests take {:.1f} s", remote.manifest_delay) +
         when(remote.dead_mirror > 0, ", a dead mirror takes {:.1f} s", remote.dead_mirror) +
         when(remote.empty_mirror, ", an empty mirror") + when(remote.wants_token, ", tokens") +
         when(remote.credentials_expire_at < never, ", credentials expire at {:.1f} s",
              remote.credentials_expire_at) +
         describe(remote.rejection);
}

std::string describe(const Image& image) {
  std::string text = fmt::format("{} on {}, MB:", image.name, host_of(image));
  for (const Blob& blob : image.layers) {
    text += fmt::format(" {:.1f}", blob.size / 1e6) + when(blob.present, " (present)") +
            when(!blob.present && !blob.digest.starts_with(image.name), " (shared)");
  }
  return text + when(image.fault != Fault::none, ", {}", word(image.fault)) +
         when(image.delay > 0, ", {:.1f} s", image.delay) +
         when(image.after > 0, ", after {:.1f} MB", image.after / 1e6) +
         when(image.by_digest, ", by digest") +
         when(image.moves_at < never, ", moves at {:.1f} s", image.moves_at) +
         describe(image.rejection);
}

std::string describe(const Pod& pod) {
  std::string text = fmt::format("at {:.2f} s in {}, {}, wants", pod.at, pod.pod_namespace,
                                 scheduler::name(pod.priority));
  for (const std::size_t image : pod.images) text += fmt::format(" image{}", image);
  return text + when(!pod.credentials.empty(), ", {}", pod.credentials) +
         when(pod.leaves_at.has_value(), ", leaves at {:.2f} s", pod.leaves_at.value_or(0)) +
         when(pod.pre_pull, ", a pre-pull") + when(pod.bypasses_pulld, ", bypasses pulld");
}

std::string describe(std::string_view what, const std::vector<Period>& periods) {
  std::string text;
  for (const auto [from, to] : periods) {
    text += fmt::format("{} from {:.2f} to {:.2f} s\n", what, from, to);
  }
  return text;
}

std::string describe_node(const Scenario& scenario) {
  const Costs& costs = scenario.costs;
  const Inspections& looks = scenario.inspections;
  return fmt::format("{}, link {:.2f} MB/s, unpacking {:.0f} MB/s, {} cores\n",
                     word(scenario.runtime), scenario.link_rate / 1e6, scenario.unpack_rate / 1e6,
                     scenario.cores) +
         fmt::format("hashing {:.0f} MB/s, {:.0f} ms a request, {:.0f} ms a cancel\n",
                     costs.rehash_rate / 1e6, costs.overhead * 1e3, costs.cancel_time * 1e3) +
         fmt::format("inspections: {:.0f} % up to {:.1f} s late, {:.0f} % fail, {} looks to size\n",
                     looks.late_chance * 100, looks.late_delay, looks.failure_chance * 100,
                     looks.looks_to_size) +
         describe("inspections fail", looks.blind) +
         describe("the runtime is away", scenario.outages) +
         describe("the runtime hangs", scenario.hangs) +
         describe("I/O pressure", scenario.io_pressure) +
         describe("the disk is full", scenario.disk_full);
}

}  // namespace

std::string host_of(const Image& image) {
  return "registry" + std::to_string(image.registry);
}

std::string credentials_of(const Scenario& scenario, const Call& call) {
  const Remote& remote = scenario.registries[scenario.images[call.image].registry];
  const Pod& pod = scenario.pods[call.pod];
  return pod.credentials + (call.prefetch && pod.plugin_login ? "+second-secret" : "") +
         (call.asked >= remote.credentials_expire_at ? "+renewed-secret" : "");
}

std::string_view word(scheduler::Outcome outcome) {
  return pick(outcome, std::array{"success", "runtime away", "throttled", "transient", "bad range",
                                  "corrupt", "unauthorized", "forbidden", "not found", "disk full",
                                  "invalid", "other error"});
}

std::string_view word(scheduler::PullResult result) {
  return scheduler::name(result);
}

std::string_view word(scheduler::Priority priority) {
  return scheduler::name(priority);
}

std::string_view word(Fault fault) {
  return pick(fault, std::array{"none", "stall", "stall once", "trickle", "mute", "cold", "missing",
                                "fills", "hiccup", "cuts", "resets", "corrupt once", "corrupt"});
}

std::string_view word(Stage stage) {
  return pick(stage, std::array{"token", "manifest", "layers"});
}

std::string_view word(Range range) {
  return pick(range, std::array{"honoured", "ignored", "refused"});
}

std::string_view word(Runtime runtime) {
  return pick(runtime, std::array{"containerd 1", "containerd 2", "no progress data", "CRI-O"});
}

std::string describe(const scheduler::Event& event) {
  const std::string type = std::visit(
      [](const auto& what) { return boost::core::demangle(typeid(what).name()); }, event.what);
  std::string text = fmt::format("{} {}", event.image, type.substr(type.rfind(':') + 1));
  if (const auto* paused = std::get_if<scheduler::event::Paused>(&event.what)) {
    text += fmt::format(": {}", scheduler::name(paused->reason));
  } else if (const auto* retrying = std::get_if<scheduler::event::Retrying>(&event.what)) {
    text += fmt::format(" in {:.2f} s: {}", to_seconds(retrying->delay),
                        scheduler::name(retrying->cause));
  } else if (const auto* finished = std::get_if<scheduler::event::Finished>(&event.what)) {
    text += fmt::format(": {}", word(finished->result));
  }
  return text;
}

std::string describe(const Scenario& scenario) {
  std::string text = describe_node(scenario) + "policy: " + describe(scenario.policy) + "\n";
  if (const auto& reload = scenario.reload) {
    text += fmt::format("policy from {:.2f} s: {}\n", reload->at, describe(reload->policy));
  }
  for (std::size_t i = 0; i < scenario.registries.size(); ++i) {
    text += fmt::format("registry{}: {}\n", i, describe(scenario.registries[i]));
  }
  for (std::size_t i = 0; i < std::min(most_listed, scenario.images.size()); ++i) {
    text += describe(scenario.images[i]) + "\n";
  }
  for (std::size_t i = 0; i < std::min(most_listed, scenario.pods.size()); ++i) {
    text += fmt::format("pod{} {}\n", i, describe(scenario.pods[i]));
  }
  return text + when(scenario.pods.size() > most_listed, "{} pods in all\n", scenario.pods.size());
}

}  // namespace pulld::simulation
