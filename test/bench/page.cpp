#include "bench/page.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <stdexcept>
#include <thread>

#include "bench/chart.hpp"
#include "bench/tables.hpp"
#include "support/node/node.hpp"

namespace pulld::bench {
namespace {

// Only x86 names its processor there.
std::string processor(const utsname& system) {
  const std::string info = test::read_file("/proc/cpuinfo");
  const auto line = info.find("model name");
  if (line == std::string::npos) return system.machine;
  const auto start = info.find(": ", line) + 2;
  return info.substr(start, info.find('\n', start) - start);
}

}  // namespace

Platform Platform::detect() {
  utsname system{};
  ::uname(&system);
  const std::string release = system.release;
  return {.containerd = test::Node{}.containerd_version(),
          .machine = fmt::format("{} cores of {}, Linux {}", std::thread::hardware_concurrency(),
                                 processor(system), release.substr(0, release.find('-')))};
}

std::string Platform::describe() const {
  return fmt::format("containerd {}, {}", containerd, machine);
}

Page::Page(test::Path folder, Platform platform)
    : folder_{std::move(folder)}, platform_{std::move(platform)} {}

void Page::set_races(const std::vector<Race>& races, const std::string& report) const {
  const std::string major = major_version();
  const std::string image =
      major == "1" ? "performance.svg" : fmt::format("performance-containerd{}.svg", major);
  replace("race-" + major,
          fmt::format("![The first table below, as bars]({})\n\n{}", image, report));
  std::vector<Workload> workloads = all_workloads();
  for (Workload& large : large_workloads()) workloads.push_back(std::move(large));
  replace("workloads", workload_table(workloads));
  test::write_file(folder_ / image, chart(races, platform_.describe()));
}

void Page::set_pods(const std::string& report) const {
  replace("pods-" + major_version(), report);
  replace("pod-workloads", workload_table(pod_workloads()));
}

void Page::set_tuning(const std::string& report) const {
  replace("tuning", report);
}

void Page::set_overhead(const std::string& report) const {
  replace("overhead-" + major_version(), report);
}

void Page::set_simulation(const std::string& report) const {
  replace("simulation", report);
}

std::string Page::major_version() const {
  return platform_.containerd.substr(0, platform_.containerd.find('.'));
}

void Page::replace(const std::string& block, const std::string& text) const {
  const test::Path path = folder_ / "performance.md";
  std::string page = test::read_file(path);
  const std::string opening = fmt::format("<!-- begin {} -->\n", block);
  const auto begin = page.find(opening);
  const auto end = page.find(fmt::format("<!-- end {} -->\n", block), begin);
  if (end == std::string::npos) {
    throw std::runtime_error(fmt::format("{} has no block \"{}\"", path.string(), block));
  }
  const auto inside = begin + opening.size();
  test::write_file(path, page.replace(inside, end - inside, "\n" + text + "\n"));
}

}  // namespace pulld::bench
