// Keeps the benchmark in working order. Nothing here depends on how fast anything is.
#include <limits>

#include "bench/ideal.hpp"
#include "bench/page.hpp"
#include "bench/statistics.hpp"
#include "bench/tables.hpp"
#include "support/catch.hpp"
#include "support/needs.hpp"
#include "support/process.hpp"

namespace pulld::bench {
namespace {

using namespace std::chrono_literals;
using test::contains;
using test::megabyte;
using Ends = std::vector<Duration>;

constexpr double never = std::numeric_limits<double>::infinity();

Race race_with(double kubelet_wait, double pulld_wait) {
  return {.workload = {.name = "sample"},
          .entries = {{{.name = "theirs"}, {.mean_wait = kubelet_wait}},
                      {{.name = "ours", .pulld = true}, {.mean_wait = pulld_wait}}},
          .ideal = {.mean_wait = 1}};
}

test::Output bench(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), test::built_program("bench"));
  return test::run({.argv = arguments}, 5min);
}

TEST_CASE("the smallest run goes through every part") {
  if (!test::have({"root", "containerd", "kubelet", "runc", "busybox", "mkfs.ext4", "etcd",
                   "kube-apiserver", "openssl"},
                  "the benchmark")) {
    return test::left_out();
  }
  const test::Output output = bench({"--smoke", "--workloads", "node-boot,small-files,sidecars",
                                     "--settings", "kubelet-2,pulld-auto"});
  INFO(output.err);
  REQUIRE(output.status == 0);
  CHECK_THAT(output.out, contains("| Resident memory with 50 callers waiting "));
  CHECK_THAT(output.out, contains("| kubelet-2 | pulld-auto | ideal |"));
  CHECK_THAT(output.out, contains("| node-boot: kube-system's longest wait (s) "));
  CHECK_THAT(output.out, contains("| small-files: neighbour's fsync, p99 (ms) "));
  CHECK_THAT(output.out, contains("| sidecars: wait (s) "));
  CHECK_THAT(output.out, contains("| pulld-watch: resident memory with 12 pods "));
  CHECK_THAT(output.out, contains(" get secrets"));
  CHECK_THAT(output.out, !contains("unfinished"));
  CHECK_THAT(output.out, contains("`simulate compare 2`"));
}

TEST_CASE("a partial race may not replace the published one") {
  const test::Output output = bench({"race", "--workloads", "replicas", "--update-docs"});
  CHECK(output.status == 2);
  CHECK_THAT(output.err, contains("excludes"));
}

TEST_CASE("the ideal link serves the fewest bytes per waiting pod") {
  const test::Link link{.rate = 10 * megabyte};
  const Download small{.size = 10 * megabyte, .wanted_at = {1s}};
  CHECK(ideal_ends({{.size = 40 * megabyte, .wanted_at = {0s}}, small}, link) == Ends{5s, 2s});
  CHECK(ideal_ends({{.size = 40 * megabyte, .wanted_at = {0s, 0s, 0s, 1s}}, small}, link) ==
        Ends{4s, 5s});
}

TEST_CASE("the ideal pays for round trips, and fills the link with capped connections") {
  const test::Link link{.rate = 4 * megabyte, .connection_rate = megabyte, .latency = 500ms};
  const Download image{.size = 2 * megabyte, .layers = 2, .wanted_at = {0s}};
  Ends ends = ideal_ends({image, image, image}, link);
  std::ranges::sort(ends);
  CHECK(ends == Ends{2s, 2s, 3s});
}

TEST_CASE("a quantile is the sample of nearest rank") {
  CHECK(median({3, 1, 2}) == 2);
  CHECK(quantile({3, 1, 2}, 0.99) == 3);
}

TEST_CASE("the tables own up to a loss and to a missed target") {
  CHECK_THAT(race_tables({race_with(2, 3)}),
             contains("- sample, mean wait (s): 3.0 against 2.0 with theirs\n"));
  CHECK_THAT(race_tables({race_with(2, never)}), contains("unfinished against 2.0"));
  CHECK_THAT(race_tables({race_with(never, 3)}), contains("| unfinished | **3.0** | 1.0 "));
  CHECK_THAT(race_tables({race_with(never, 3)}), !contains("beat pulld"));
  CHECK_THAT(overhead_table({{.value = 31, .at_most = 30}}), contains("| **no** |"));
  CHECK_THAT(overhead_table({{.value = 30, .at_most = 30}}), contains("| yes |"));
}

TEST_CASE("a ratio for whole pods is to the kubelet's best setting for that figure") {
  const std::string text = pod_table({{.workload = {.name = "sample", .pods = {{}, {}}},
                                       .serial = {.mean_wait = 8, .last_pod = 20},
                                       .unlimited = PodOutcome{.mean_wait = 10, .last_pod = 10},
                                       .pulld_alone = {.mean_wait = 5, .last_pod = 12},
                                       .with_watch = {.mean_wait = 4, .last_pod = 12}}});
  CHECK_THAT(text, contains("| 4.0         | 0.50                  | 0.80 "));
  CHECK_THAT(text, contains("| 12.0        | 1.20                  | 1.00 "));
}

TEST_CASE("each major version of containerd rewrites its own blocks of the real page") {
  const test::TempDir docs;
  const test::Path file = docs / "performance.md";
  std::filesystem::copy_file(test::source_dir() / "docs/performance.md", file);
  const auto publish = [&](const std::string& version, const std::string& mark) {
    const Page page{docs.path(), {.containerd = version}};
    page.set_races({race_with(never, 3)}, "race " + mark + "\n");
    page.set_pods("pods " + mark + "\n");
    page.set_overhead("overhead " + mark + "\n");
    page.set_simulation("simulation " + mark + "\n");
  };
  publish("1.6.20", "#stale");
  publish("2.3.4", "#two");
  publish("1.7.0", "#one");

  const std::string text = test::read_file(file);
  CHECK_THAT(text, !contains("#stale"));
  CHECK_THAT(text, contains("race #one\n\n<!-- end race-1 -->"));
  CHECK_THAT(text, contains("race #two\n\n<!-- end race-2 -->"));
  CHECK_THAT(text, contains("pods #two\n\n<!-- end pods-2 -->"));
  CHECK_THAT(text, contains("overhead #two\n\n<!-- end overhead-2 -->"));
  CHECK_THAT(test::read_file(docs / "performance.svg"), contains("containerd 1.7.0"));
  CHECK_THAT(test::read_file(docs / "performance-containerd2.svg"), contains(">3.0 s<"));
  CHECK_THROWS_WITH(publish("9.0.0", "#nine"), contains("has no block \"race-9\""));
}

}  // namespace
}  // namespace pulld::bench
