#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "bench/parts.hpp"
#include "bench/pod_workloads.hpp"
#include "bench/race.hpp"

namespace {

constexpr int target_missed = 1;
constexpr int could_not_measure = 2;

template <class Named>
CLI::IsMember name_of_one(const std::vector<Named>& all) {
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const Named& one : all) names.push_back(one.name);
  return CLI::IsMember{names};
}

}  // namespace

int main(int argc, char** argv) try {
  using namespace pulld::bench;
  Options options;
  CLI::App app{"Measures pulld, and races it against the kubelet. See docs/performance.md."};
  app.add_option("parts", options.parts, "All of them by default")
      ->check(CLI::IsMember{part_names});
  const auto add_list = [&app](const char* name, std::vector<std::string>& list) {
    return app.add_option(name, list, "Race only these, separated by commas")
        ->delimiter(',')
        ->allow_extra_args(false);
  };
  auto* workloads = add_list("--workloads", options.workloads)
                        ->check(name_of_one(all_workloads()) | name_of_one(large_workloads()) |
                                name_of_one(pod_workloads()));
  auto* settings = add_list("--settings", options.settings)->check(name_of_one(all_settings()));
  app.add_option("--runs", options.runs, "Measure this often, and keep the median run")
      ->check(CLI::Range(1, 99));
  auto* smoke = app.add_flag("--smoke", options.smoke, "Only see that it works, with tiny sizes");
  app.add_flag("--update-docs", options.update_docs, "Write the results to docs/performance.md")
      ->excludes(workloads, settings, smoke);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : could_not_measure;
  }
  return run_parts(options) ? 0 : target_missed;
} catch (const std::exception& error) {
  fmt::print(stderr, "bench: {}\n", error.what());
  return could_not_measure;
}
