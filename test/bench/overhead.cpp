#include "bench/overhead.hpp"

#include <fmt/core.h>

#include <stdexcept>
#include <thread>

#include "bench/backlog.hpp"
#include "bench/statistics.hpp"
#include "bench/stopwatch.hpp"
#include "support/fake_runtime.hpp"
#include "support/node/node.hpp"

namespace pulld::bench {
namespace {

using namespace std::chrono_literals;
using Figures = std::vector<Figure>;

namespace target {
constexpr double latency_ratio = 2.5;
constexpr double p99_milliseconds = 10;
constexpr double idle_megabytes = 30;
constexpr double busy_megabytes = 100;
constexpr double cost_growth = 2;
}  // namespace target

const std::string shipped_config = "serializeImagePulls: auto\n";
const std::string without_rate_limit = shipped_config + "registryPullQPS: 0\n";

// pulld gets every other call, so it rests for twice this. That is where gRPC's callback API,
// which polls for 1 s and then sleeps for 0.1 s, would be caught asleep.
constexpr Duration idle_gap = 1060ms;

// pulld in front of a real containerd, with one image pulled.
struct Site {
  explicit Site(const std::string& config) : pulld{node.start_pulld(config)} {
    node.trust(registry.host());
    (void)pulld.client().pull({.image = present}).wait().body();
    test::wait_for("the pull's lease to go", [this] { return node.leases().empty(); });
  }

  // Tiny, distinct images whose layers the registry holds back until release().
  std::vector<std::string> hold_images(int count) {
    std::vector<std::string> references;
    for (int i = 0; i < count; ++i) {
      const std::string& name = held.emplace_back(fmt::format("held-{}", i));
      references.push_back(registry.add(test::sized_image(name, 2 * kibibyte)));
      registry.close_gate(name);
    }
    return references;
  }

  void release() {
    for (const std::string& name : held) registry.open_gate(name);
  }

  test::Registry registry;
  std::string present = registry.add(test::sized_image("present", test::megabyte));
  std::vector<std::string> held;
  test::Node node;
  test::Pulld& pulld;
};

test::Usage usage(test::Pulld& pulld) {
  return test::usage_of(pulld.process().pid());
}

// The two ways take turns, so that both meet the same noise.
void add_latency(Figures& figures, const std::string& when, Site& site, int calls, Duration gap) {
  Stopwatch at_runtime{site.node.runtime_socket(), site.present};
  Stopwatch at_pulld{site.pulld.socket(), site.present};
  std::vector<double> direct;
  std::vector<double> relayed;
  for (int i = 0; i < calls; ++i) {
    std::this_thread::sleep_for(gap);
    direct.push_back(at_runtime.time_call());
    std::this_thread::sleep_for(gap);
    relayed.push_back(at_pulld.time_call());
  }
  figures.push_back(
      {.name = fmt::format("ImageStatus {}: median, over direct", when),
       .value = median(relayed) / median(direct),
       .decimals = 2,
       .unit = "×",
       .at_most = target::latency_ratio,
       .detail = fmt::format("{:.3f} ms against {:.3f} ms", median(relayed), median(direct))});
  figures.push_back(
      {.name = fmt::format("ImageStatus {}: p99", when),
       .value = quantile(relayed, 0.99),
       .decimals = 2,
       .unit = " ms",
       .at_most = target::p99_milliseconds,
       .detail = fmt::format("direct {:.2f} ms; {} calls each", quantile(direct, 0.99), calls)});
}

void add_memory(Figures& figures, const std::string& when, Site& site, double at_most) {
  figures.push_back({.name = "Resident memory " + when,
                     .value = static_cast<double>(usage(site.pulld).resident) / test::megabyte,
                     .decimals = 1,
                     .unit = " MB",
                     .at_most = at_most});
}

struct Wakeups {
  double library_timers = 0;  // gRPC's and spdlog's. No public interface stops their ticking.
  double others = 0;
};

Wakeups wakeups_of(pid_t pid) {
  const std::string key = "\nvoluntary_ctxt_switches:";
  Wakeups wakeups;
  for (const auto& thread :
       std::filesystem::directory_iterator{fmt::format("/proc/{}/task", pid)}) {
    const std::string name = test::read_file(thread.path() / "comm");
    const bool timer =
        name == "grpc_global_tim\n" || name == "timer_manager\n" || name == "spdlog\n";
    const std::string status = test::read_file(thread.path() / "status");
    (timer ? wakeups.library_timers : wakeups.others) +=
        std::stod(status.substr(status.find(key) + key.size()));
  }
  return wakeups;
}

void add_wakeups(Figures& figures, Site& site, Duration watch) {
  const pid_t pid = site.pulld.process().pid();
  std::this_thread::sleep_for(watch / 6);  // Lets it finish with the last call.
  const Wakeups before = wakeups_of(pid);
  const Duration cpu_before = usage(site.pulld).cpu;
  std::this_thread::sleep_for(watch);
  const Wakeups after = wakeups_of(pid);
  const Duration cpu = usage(site.pulld).cpu - cpu_before;

  const double seconds = to_seconds(watch);
  figures.push_back({.name = "Wake-ups when idle: pulld's threads",
                     .value = after.others - before.others,
                     .at_most = 0,
                     .detail = fmt::format("in {:g} s", seconds)});
  figures.push_back({.name = "Wake-ups when idle: gRPC's and spdlog's timers",
                     .value = (after.library_timers - before.library_timers) / seconds,
                     .decimals = 1,
                     .unit = " a second",
                     .detail = fmt::format("{:.3f} % of a core", 100 * to_seconds(cpu) / seconds)});
}

// containerd would need minutes for a long queue. So this adds what it costs to queue a pull and
// to carry one out, over the first `sample` of them, while the queue is at its longest.
double cost_with_containerd(int queued, int sample) {
  Site site{without_rate_limit};
  const auto images = site.hold_images(queued);
  const Duration at_start = usage(site.pulld).cpu;
  const Backlog backlog{site.pulld, images};
  const Duration when_queued = usage(site.pulld).cpu;
  site.release();
  const auto done = static_cast<double>(backlog.await(sample));
  return to_seconds(when_queued - at_start) / queued +
         to_seconds(usage(site.pulld).cpu - when_queued) / done;
}

// With no leases or progress to pay for, any cost that grows with the queue stands out.
double cost_with_instant_runtime(int queued) {
  const test::TempDir dir;
  test::FakeRuntime runtime{dir / "runtime.sock"};
  test::Pulld pulld{{.runtime_socket = runtime.socket(), .config = without_rate_limit}};
  test::wait_for("pulld to find the runtime", [&] { return pulld.client().answers(); });
  std::vector<std::string> images;
  images.reserve(queued);
  for (int i = 0; i < queued; ++i) images.push_back(fmt::format("registry.test/image-{}", i));

  const Duration at_start = usage(pulld).cpu;
  const Backlog backlog{pulld, images};
  runtime.let_pulls_succeed();
  backlog.await(queued);
  return to_seconds(usage(pulld).cpu - at_start) / queued;
}

template <class Cost>
void add_cost(Figures& figures, const std::string& runtime, int many, Cost cost_at) {
  const int few = many / 10;
  const double among_few = 1e3 * cost_at(few);
  const double among_many = 1e3 * cost_at(many);
  figures.push_back({.name = fmt::format("CPU per pull, {} queued over {}: {}", many, few, runtime),
                     .value = among_many / among_few,
                     .decimals = 2,
                     .unit = "×",
                     .at_most = target::cost_growth,
                     .detail = fmt::format("{:.2f} ms against {:.2f} ms", among_many, among_few)});
}

Figures idle_then_busy(const Effort& effort) {
  Figures figures;
  Site site{shipped_config};
  add_latency(figures, "back to back", site, effort.calls, 0s);
  add_latency(figures, "after 2 s of idleness", site, effort.calls_after_idleness, idle_gap);
  add_wakeups(figures, site, effort.idle_watch);
  add_memory(figures, "when idle", site, target::idle_megabytes);

  const Backlog backlog{site.pulld, site.hold_images(effort.callers)};
  const std::string busy = fmt::format("with {} callers waiting", effort.callers);
  // The gap spreads the calls over several of pulld's rounds of inspection and stall handling.
  add_latency(figures, busy, site, effort.calls, 500us);
  add_memory(figures, busy, site, target::busy_megabytes);
  if (backlog.await(0) != 0) throw std::runtime_error("a caller that was to wait got an answer");
  return figures;
}

}  // namespace

std::vector<Figure> measure_overhead(const Effort& effort) {
  Figures figures = idle_then_busy(effort);
  add_cost(figures, "containerd", effort.callers,
           [&](int queued) { return cost_with_containerd(queued, effort.callers / 20); });
  add_cost(figures, "an instant runtime", effort.callers, cost_with_instant_runtime);
  return figures;
}

}  // namespace pulld::bench
