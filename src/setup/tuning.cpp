#include "tuning.hpp"

#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <stdexcept>

#include "edits.hpp"
#include "pulld/config/duration.hpp"
#include "pulld/runtime_config/crio.hpp"
#include "unit_file.hpp"

namespace pulld::setup {
namespace {

using runtime_config::ContainerdConfig;
using runtime_config::Version;

// A layer holds its permit to unpack while it waits for its bytes. So a limit near the number of
// cores would let one stuck image stop every other, and this one is beyond the layers in flight.
constexpr long parallel_unpacks = 256;
constexpr Bytes memory_for_unpacks = 2 * gibibyte;
constexpr Bytes largest_part = 16 * mebibyte;
constexpr Bytes smallest_part = 2 * mebibyte;
constexpr Bytes memory_per_part_byte = 8;  // One round of parts may take an eighth of the memory.

// An image has no /proc, and is taken to be for a modest node.
struct Hardware {
  long cores = 2;
  Bytes memory = 4 * gibibyte;
};

Hardware read_hardware(const Tree& node) {
  Hardware hardware;
  Bytes kibibytes = 0;
  if (RE2::PartialMatch(node.read("/proc/meminfo").value_or(""), R"(MemTotal: *(\d{1,12}) kB)",
                        &kibibytes)) {
    hardware.memory = kibibytes * kibibyte;
  }
  const auto cores =
      std::ranges::count_if(split_lines(node.read("/proc/cpuinfo").value_or("")),
                            [](const std::string& line) { return line.starts_with("processor"); });
  if (cores > 0) hardware.cores = cores;
  return hardware;
}

// Earlier releases keep the files that a layer deletes, or fail in a user namespace.
bool unpacks_safely_in_parallel(const Version& version) {
  return version >= Version{2, 3, 1} || (version >= Version{2, 2, 4} && version[1] == 2);
}

// The key goes to the plugin that does the pulling.
ContainerdSetting setting_of(const ContainerdConfig& config, const char* key, long value) {
  using Plugin = ContainerdSetting::Plugin;
  return {config.uses_transfer_service() ? Plugin::transfer : Plugin::images,
          {},
          key,
          std::to_string(value)};
}

// Returns whether the setting is planned.
bool follow(Plan& plan, const Runtime& runtime, const Advice& advice) {
  if (!advice.setting) {
    plan.notes.push_back(advice.why + '.');
    return false;
  }
  const auto by_hand = set_in_containerd(plan, runtime, *advice.setting);
  plan.notes.push_back(
      by_hand ? fmt::format("Setup cannot set containerd's {}: {}.", advice.setting->key, *by_hand)
              : fmt::format("containerd gets {}: {}.", advice.setting->line(), advice.why));
  return !by_hand;
}

// An unknown version with a config of an older format may be 1.x or 2.x. The transfer service's
// keys are safe to set, as no version before 2.1 pulls for the kubelet through it.
Runtime as_if_it_shared_downloads(const Tree& node, Runtime runtime) {
  for (const ContainerdSettings& one : runtime.program.settings(node)) {
    if (!one.config.shares_downloads()) continue;
    if (!one.config.uses_transfer_service()) {
      throw std::runtime_error(
          fmt::format("cannot tune containerd: {} in {} decides where the settings go{}",
                      one.config.pulls_locally_because, runtime.program.layout().config,
                      version_caveat(runtime, one.config)));
    }
    if (!runtime.containerd.shares_downloads()) runtime.containerd = one.config;
  }
  return runtime;
}

void plan_flags(Plan& plan, const Runtime& runtime, const Choices& choices) {
  const auto unless_edited = [&choices](Advice advice) {
    if (!advice.setting || !choices.edited_keys.contains(advice.setting->key)) return advice;
    return Advice{
        .why = fmt::format("containerd's {} stays as you have edited it", advice.setting->key)};
  };
  // One layer's parts would take all of three permits, so the limit is lifted for either flag.
  const Advice downloads = unless_edited(advise_downloads(runtime));
  const bool has_permits = follow(plan, runtime, downloads) || !downloads.setting;
  if (choices.tune_runtime)
    follow(plan, runtime, unless_edited(advise_unpacks(plan.node, runtime)));
  if (choices.fetch_in_parts) {
    Advice parts = unless_edited(advise_parts(plan.node, runtime));
    if (parts.setting && !has_permits) {
      parts = {
          .why = fmt::format("Once that limit is raised, put {} beside it", parts.setting->line())};
    }
    follow(plan, runtime, parts);
  }
  if (!choices.tune_runtime && !choices.fetch_in_parts) return;
  if (const auto inflater = missing_inflater(plan.node, runtime)) {
    plan.notes.push_back(fmt::format("containerd would unpack faster with {}: install {}.",
                                     inflater->program, inflater->package));
  }
}

void plan_crio_timeout(Plan& plan, const std::string& timeout) {
  const std::string path = "/etc/crio/crio.conf.d/99-pulld.conf";
  plan.write(
      Reader::runtime, path,
      fmt::format("{}[crio.image]\npull_progress_timeout = {}\n", own_header, toml_quote(timeout)));
  if (runtime_config::read_crio(plan.node).progress_timeout != timeout) {
    throw std::runtime_error(
        "cannot raise CRI-O's pull_progress_timeout to imagePullProgressTimeout: a drop-in after " +
        path + " sets it");
  }
}

}  // namespace

Advice advise_downloads(const Runtime& runtime) {
  const ContainerdConfig& config = runtime.containerd;
  if (!config.shares_downloads() || config.downloads == 0 ||
      config.downloads >= lifted_download_limit) {
    return {.why = "The runtime has no shared download limit to lift"};
  }
  return {setting_of(config, "max_concurrent_downloads", lifted_download_limit),
          fmt::format("it shares {} downloads among all pulls, so pulls that pulld starts wait for "
                      "one another",
                      config.downloads)};
}

Advice advise_unpacks(const Tree& node, const Runtime& runtime) {
  const ContainerdConfig& config = runtime.containerd;
  const Hardware hardware = read_hardware(node);
  const auto stays = [](const std::string& why) {
    return Advice{.why = "containerd's max_concurrent_unpacks stays as it is: " + why};
  };
  if (runtime.version_is_guessed) return stays("its version is unknown; run setup on the node");
  if (!unpacks_safely_in_parallel(config.version)) {
    return stays("parallel unpacking is safe from 2.2.4 and 2.3.1 on");
  }
  if (!config.uses_transfer_service()) {
    return stays(config.pulls_locally_because + " makes it unpack one layer at a time");
  }
  if (config.snapshotter != "overlayfs" && config.snapshotter != "erofs") {
    return stays("the snapshotter " + config.snapshotter + " unpacks one layer at a time");
  }
  if (config.unpacks >= parallel_unpacks) return stays("it is high enough");
  if (config.unpacks == 1 && (hardware.cores < 2 || hardware.memory < memory_for_unpacks)) {
    return stays("parallel unpacking needs two cores and 2 GiB of memory");
  }
  return {
      setting_of(config, "max_concurrent_unpacks", parallel_unpacks),
      config.unpacks == 1
          ? fmt::format("it unpacks one layer at a time, on a node with {} cores", hardware.cores)
          : fmt::format("{} layers of stuck images would keep all others from unpacking",
                        config.unpacks)};
}

Advice advise_parts(const Tree& node, const Runtime& runtime) {
  const ContainerdConfig& config = runtime.containerd;
  const auto stays = [](const std::string& why) {
    return Advice{.why = "containerd's concurrent_layer_fetch_buffer stays as it is: " + why};
  };
  if (!config.shares_downloads()) return stays("layers come in parts from 2.1 on");
  if (config.part_bytes > 0) return stays("it is set already");
  if (config.downloads == 0) return stays("it has no effect while max_concurrent_downloads is 0");
  const Bytes budget = read_hardware(node).memory / memory_per_part_byte /
                       std::max(config.downloads, lifted_download_limit);
  Bytes part = largest_part;
  while (part > budget && part > smallest_part) part /= 2;
  return {setting_of(config, "concurrent_layer_fetch_buffer", part),
          fmt::format("a large layer comes over many connections, in parts of {} MiB that wait in "
                      "memory. Pulls from a registry that refuses Range requests will fail",
                      part / mebibyte)};
}

std::optional<Inflater> missing_inflater(const Tree& node, const Runtime& runtime) {
  if (runtime.kind != Runtime::Kind::containerd) return std::nullopt;
  std::string path = systemd_path;
  if (auto service = read_service(node, runtime.unit);
      service && service->variables.contains("PATH")) {
    path = service->variables["PATH"];
  }
  std::vector<std::string> folders = absl::StrSplit(path, ':');
  // k3s and RKE2 put their own programs on containerd's PATH.
  const ContainerdLayout& layout = runtime.program.layout();
  if (!layout.generated_from.empty()) folders.push_back(parent_of(layout.program));
  const auto has = [&](const std::string& program) {
    return std::ranges::any_of(
        folders, [&](const std::string& folder) { return node.exists(folder + '/' + program); });
  };
  const bool knows_igzip = runtime.containerd.version[0] >= 2;
  if (has("unpigz") || (knows_igzip && has("igzip"))) return std::nullopt;
  return knows_igzip ? Inflater{"igzip", "isal (isa-l-tools on Red Hat's family)"}
                     : Inflater{"unpigz", "pigz"};
}

bool gives_up_first(const Runtime& runtime, const config::Settings& settings) {
  const Duration patience = settings.scheduling.progress_timeout;
  return !settings.scheduling.observe_only && runtime.doubt.empty() && runtime.progress_timeout &&
         (patience == Duration{} || *runtime.progress_timeout < patience);
}

void plan_tuning(Plan& plan, const Runtime& runtime, const Choices& choices) {
  const bool tunes = choices.tune_runtime || choices.fetch_in_parts;
  if (tunes && runtime.kind != Runtime::Kind::containerd) {
    plan.notes.emplace_back("Only containerd has settings for setup to tune.");
  } else if (tunes || choices.lift_download_limit) {
    require_certainty(runtime, "tune containerd");
    const bool may_be_newer = runtime.version_is_guessed && !runtime.containerd.shares_downloads();
    plan_flags(plan, may_be_newer ? as_if_it_shared_downloads(plan.node, runtime) : runtime,
               choices);
  } else if (runtime.doubt.empty() && advise_downloads(runtime).setting) {
    plan.notes.push_back(
        fmt::format("containerd shares {} downloads among all pulls, which slows pulld. "
                    "--lift-download-limit raises that to {}, and --tune-runtime does more.",
                    runtime.containerd.downloads, lifted_download_limit));
  }
}

void plan_progress_timeout(Plan& plan, const Runtime& runtime, const config::Settings& settings) {
  // pulld's default is no reason to override a shorter timeout that the operator gave the runtime.
  const Duration patience = settings.scheduling.progress_timeout;
  const bool is_raised =
      patience == Duration{} || patience > config::Settings{}.scheduling.progress_timeout;
  if (!is_raised || !gives_up_first(runtime, settings)) return;
  const std::string timeout = config::format_duration(patience);
  if (runtime.kind == Runtime::Kind::crio) return plan_crio_timeout(plan, timeout);
  follow(plan, runtime,
         {ContainerdSetting{ContainerdSetting::Plugin::images,
                            {},
                            "image_pull_progress_timeout",
                            toml_quote(timeout)},
          fmt::format("it would end a silent pull after {}, before imagePullProgressTimeout",
                      config::format_duration(runtime.progress_timeout.value()))});
}

}  // namespace pulld::setup
