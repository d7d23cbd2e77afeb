#include "bench/parts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "bench/page.hpp"
#include "bench/tables.hpp"
#include "bench/tuning.hpp"
#include "bench/watch_overhead.hpp"
#include "support/needs.hpp"
#include "support/node/isolate.hpp"
#include "support/process.hpp"

namespace pulld::bench {
namespace {

bool chosen(const std::vector<std::string>& choice, const std::string& name) {
  return choice.empty() || std::ranges::find(choice, name) != choice.end();
}

void require(const std::vector<std::string>& tools) {
  for (const std::string& tool : tools) {
    if (!test::find_tool(tool)) {
      throw std::runtime_error("found no " + tool + "; see docs/contributing.md");
    }
  }
}

void show(const std::string& report) {
  fmt::print("\n{}", report);
  (void)std::fflush(stdout);
}

std::string kubelet_version() {
  const std::string line = test::must_run({"kubelet", "--version"});  // "Kubernetes v1.34.3"
  const auto start = line.find(" v") + 2;
  return line.substr(start, line.find_first_not_of("0123456789.", start) - start);
}

std::vector<Race> race_all(const Options& options, const std::vector<Workload>& workloads,
                           const std::vector<Setting>& settings) {
  std::vector<Race> races;
  for (const Workload& workload : workloads) {
    if (!chosen(options.workloads, workload.name)) continue;
    races.push_back(race(options.smoke ? shrunk(workload) : workload, settings, options.runs));
  }
  return races;
}

std::string count_runs(const Options& options) {
  return options.runs == 1 ? "one run each" : fmt::format("the median of {} runs", options.runs);
}

std::string conditions(const Options& options, const Platform& platform) {
  const bool has_igzip = !platform.containerd.starts_with("1.") && test::find_tool("igzip");
  const char* gzip = has_igzip ? "igzip" : test::find_tool("unpigz") ? "unpigz" : "its own gzip";
  return fmt::format("kubelet {}, {}; unpacking with {}; {}.\n", kubelet_version(),
                     platform.describe(), gzip, count_runs(options));
}

void run_races(const Options& options, const Platform& platform, const std::optional<Page>& page) {
  std::vector<Setting> settings = all_settings();
  std::erase_if(settings, [&](const Setting& one) { return !chosen(options.settings, one.name); });
  const std::vector<Race> races = race_all(options, all_workloads(), settings);
  if (races.empty()) return;
  const std::string report = conditions(options, platform) + '\n' + race_tables(races);
  show(report);
  if (page) page->set_races(races, report);
}

bool run_pods(const Options& options, const Platform& platform, const std::optional<Page>& page) {
  std::vector<PodWorkload> workloads;
  for (const PodWorkload& workload : pod_workloads()) {
    if (!chosen(options.workloads, workload.name)) continue;
    workloads.push_back(options.smoke ? shrunk(workload) : workload);
  }
  if (workloads.empty()) return true;
  const test::Cluster cluster;
  const std::vector<PodRace> races = race_pods(cluster, workloads, options.runs);
  // Last, as it leaves its pods in the cluster.
  const std::vector<Figure> figures =
      measure_watch_overhead(cluster, options.smoke ? least_effort : Effort{});
  const std::string report = fmt::format("{}\n{}\n{}", conditions(options, platform),
                                         pod_table(races), overhead_table(figures));
  show(report);
  if (page) page->set_pods(report);
  return options.smoke || std::ranges::none_of(figures, &Figure::missed);
}

void run_tuning(const Options& options, const Platform& platform, const std::optional<Page>& page) {
  if (platform.containerd.starts_with("1.")) {
    return show("containerd " + platform.containerd + " has nothing for setup to tune.\n");
  }
  std::string report = conditions(options, platform);
  for (const std::vector<Race>& races :
       {race_all(options, large_workloads(), settings_for_large_images(platform.containerd)),
        race_all(options, tuned_races(), settings_for_tuned_races(platform.containerd))}) {
    if (!races.empty()) report += '\n' + wait_table(races);
  }
  show(report);
  if (page) page->set_tuning(report);
}

bool run_overhead(const Options& options, const Platform& platform,
                  const std::optional<Page>& page) {
  std::vector<std::vector<Figure>> runs(options.runs);
  for (auto& run : runs) run = measure_overhead(options.smoke ? least_effort : Effort{});
  std::vector<Figure> figures;
  for (std::size_t row = 0; row < runs.front().size(); ++row) {
    std::ranges::sort(runs, {}, [row](const auto& run) { return run.at(row).value; });
    figures.push_back(runs.at(runs.size() / 2).at(row));
  }
  const std::string report = fmt::format("{}; {}.\n\n{}", platform.describe(), count_runs(options),
                                         overhead_table(figures));
  show(report);
  if (page) page->set_overhead(report);
  return options.smoke || std::ranges::none_of(figures, &Figure::missed);
}

void run_simulation(const Options& options, const std::optional<Page>& page) {
  const int workloads = options.smoke ? 2 : 1'000;
  const std::string tables =
      test::must_run({test::built_program("simulate"), "compare", std::to_string(workloads)},
                     std::chrono::minutes{10});
  const std::string report = fmt::format("`simulate compare {}`. {}", workloads, tables);
  show(report);
  if (page) page->set_simulation(report);
}

}  // namespace

bool run_parts(const Options& options) {
  const bool races = chosen(options.parts, "race");
  const bool overhead = chosen(options.parts, "overhead");
  const bool tuning = chosen(options.parts, "tuning");
  const bool pods = chosen(options.parts, "pods");
  Platform platform;
  if (races || tuning) require({"kubelet", "runc", "busybox", "mkfs.ext4"});
  if (pods) require({"kubelet", "runc", "busybox", "etcd", "kube-apiserver", "openssl"});
  if (races || pods || tuning || overhead) {
    require({"containerd"});
    if (!test::isolate()) throw std::runtime_error("needs root, to make private namespaces");
    platform = Platform::detect();
  }
  std::optional<Page> page;
  if (options.update_docs) page.emplace(test::source_dir() / "docs", platform);

  // First, before the races leave the machine with writes to flush and memory to reclaim.
  bool met = !overhead || run_overhead(options, platform, page);
  if (races) run_races(options, platform, page);
  if (pods) met &= run_pods(options, platform, page);
  if (tuning) run_tuning(options, platform, page);
  if (chosen(options.parts, "simulation")) run_simulation(options, page);
  return met;
}

}  // namespace pulld::bench
