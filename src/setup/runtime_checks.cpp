#include "runtime_checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "mirrors.hpp"
#include "pulld/config/duration.hpp"
#include "pulld/runtime_config/crio.hpp"
#include "tuning.hpp"
#include "unit_file.hpp"

namespace pulld::setup {
namespace {

void check_tuning(const Tree& node, const Runtime& runtime, DoctorReport& report) {
  if (advise_downloads(runtime).setting) {
    report.warning(
        "shared-download-limit",
        fmt::format("containerd shares {} downloads among all pulls, so pulls that pulld "
                    "starts wait for one another",
                    runtime.containerd.downloads),
        "pullctl setup --tune-runtime --restart-runtime, or --lift-download-limit for this "
        "alone");
  }
  if (const Advice unpacks = advise_unpacks(node, runtime); unpacks.setting) {
    report.warning("unpack-limit", "containerd's max_concurrent_unpacks is too low: " + unpacks.why,
                   "pullctl setup --tune-runtime --restart-runtime");
  }
  if (const auto inflater = missing_inflater(node, runtime)) {
    report.warning("slow-gzip",
                   "containerd finds no igzip or unpigz that it can use, so it unpacks more slowly",
                   fmt::format("install {}, which has {}, and restart containerd",
                               inflater->package, inflater->program));
  }
  if (runtime.containerd.part_bytes > 0) {
    report.not_checked.emplace_back(
        "whether every registry takes Range requests; pulls from one that refuses them fail, "
        "since concurrent_layer_fetch_buffer is set (--fetch-in-parts)");
  } else if (advise_parts(node, runtime).setting) {
    report.not_checked.emplace_back(
        "whether the registries cap each connection; if so, pullctl setup --fetch-in-parts gets "
        "a large layer sooner");
  }
}

void check_containerd(const Tree& node, const Runtime& runtime, DoctorReport& report) {
  if (!runtime.doubt.empty()) {
    report.not_checked.push_back("containerd's settings, as " + runtime.doubt);
  } else if (!runtime.containerd.refusal.empty()) {
    report.problem(
        "runtime-config",
        fmt::format("containerd would not start with {} and its imports, as {}",
                    runtime.program.layout().config, runtime.containerd.refusal),
        "pullctl setup, if setup marked that config_path; otherwise remove one of the two");
  } else {
    check_tuning(node, runtime, report);
  }
}

// pulld itself can tell only once it has sent a pull.
void check_temporary_folder(const Tree& node, const Runtime& runtime, DoctorReport& report) {
  const std::string folder = runtime_config::read_crio(node).temporary_dir + '/';
  if (!folder.starts_with("/var/tmp/") && !folder.starts_with("/tmp/")) return;
  for (const std::string& unit : {std::string{"pulld.service"}, runtime.unit}) {
    if (const auto service = read_service(node, unit); service && service->has_private_tmp) {
      report.warning(
          "private-tmp",
          fmt::format("{} has PrivateTmp, so pulld cannot see CRI-O's progress", unit),
          fmt::format("run systemctl edit {0}, set PrivateTmp=no, and restart {0}", unit));
    }
  }
}

void warn_of_progress_timeout(const Runtime& runtime, Duration patience, DoctorReport& report) {
  report.warning(
      "runtime-progress-timeout",
      fmt::format("the runtime fails a silent pull after {}, {}",
                  config::format_duration(runtime.progress_timeout.value()),
                  patience == Duration{} ? "though pulld would wait for ever"
                                         : "before pulld's " + config::format_duration(patience)),
      fmt::format("set {} to \"{}\" and restart the runtime",
                  runtime.kind == Runtime::Kind::crio ? "CRI-O's pull_progress_timeout"
                                                      : "containerd's image_pull_progress_timeout",
                  config::format_duration(patience)));
}

void check_planned_settings(const Tree& node, const Plan& plan, const Runtime& runtime,
                            DoctorReport& report) {
  std::vector<SettingName> of_registries;
  std::vector<SettingName> others;
  for (SettingName& name : differences(runtime.program.settings(node).front(),
                                       runtime.program.settings(plan.node).front())) {
    (name.size() > 2 && name[2] == "registry" ? of_registries : others).push_back(std::move(name));
  }
  if (!of_registries.empty()) {
    report.problem("mirrors",
                   "containerd's settings do not match registryMirrors: " + list_of(of_registries),
                   "pullctl setup --restart-runtime");
  }
  if (!others.empty()) {
    report.warning(
        "runtime-outdated",
        "the node has changed since setup, which would now set " + list_of(others) + " otherwise",
        "pullctl setup --restart-runtime");
  }
}

}  // namespace

void check_runtime_settings(const Tree& node, const Runtime& runtime,
                            const config::Settings& settings, DoctorReport& report) {
  if (runtime.kind == Runtime::Kind::containerd) check_containerd(node, runtime, report);
  if (runtime.kind == Runtime::Kind::crio) check_temporary_folder(node, runtime, report);
  if (gives_up_first(runtime, settings)) {
    warn_of_progress_timeout(runtime, settings.scheduling.progress_timeout, report);
  }
}

void check_runtime_files(const Journal& journal, const Layout& layout,
                         const Environment& environment, const Tree& node,
                         const config::Settings& settings, DoctorReport& report) {
  const auto is_runtimes = [](const Change& change) {
    return change.reader == Reader::runtime || change.reader == Reader::mirrors;
  };
  if (settings.registry_mirrors.empty() &&
      std::ranges::none_of(journal.changes_to({}), is_runtimes)) {
    return;
  }
  Plan plan{.node = journal.stock()};
  const Runtime runtime = read_runtime(plan.node, layout, environment);
  try {
    plan_mirrors(plan, runtime, settings);
  } catch (const std::runtime_error& error) {
    return report.problem("mirrors", "registryMirrors are not in effect", error.what());
  }
  plan_tuning(plan, runtime, journal.choices);
  plan_progress_timeout(plan, runtime, settings);
  const bool is_crio = runtime.kind == Runtime::Kind::crio;
  for (const Change& change : journal.changes_to(plan.files)) {
    if (change.reader != Reader::mirrors && change.path != node.resolve(crio_mirrors_file))
      continue;
    report.problem(
        "mirrors",
        change.before
            ? change.path +
                  " is out of date: registryMirrors, or a folder that it repeats, "
                  "has changed since setup"
            : fmt::format("registryMirrors are not in effect: {} lacks them", change.path),
        is_crio ? "pullctl setup --restart-runtime" : "pullctl setup");
  }
  if (runtime.kind == Runtime::Kind::containerd)
    check_planned_settings(node, plan, runtime, report);
}

}  // namespace pulld::setup
