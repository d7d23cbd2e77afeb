#include "runtime.hpp"

#include <stdexcept>

#include "edits.hpp"
#include "kubelet.hpp"
#include "pulld/config/duration.hpp"
#include "pulld/runtime_config/crio.hpp"
#include "pulld/runtime_config/toml.hpp"
#include "unit_file.hpp"

namespace pulld::setup {
namespace {

using runtime_config::Version;

std::optional<Duration> timeout_from(std::string_view text) {
  const auto timeout = config::parse_duration(text);
  return timeout && *timeout > Duration{} ? timeout : std::nullopt;
}

Runtime read_containerd(const Tree& node, const ContainerdLayout& layout,
                        const Environment& environment) {
  const runtime_config::ContainerdFiles files{node, layout.config};
  // In an image the program cannot be asked, and the config's format is the only hint.
  const auto version = runtime_config::find_version(
      node.is_live() ? environment.run({layout.program, "--version"}).output : "");
  const Version guess = files.format >= 3 ? Version{2, 1, 0} : Version{1, 7, 10};
  const auto config = runtime_config::read_containerd(node, files, version.value_or(guess));
  const std::string hosts_dirs =
      config.hosts_dirs.value_or(node.exists(layout.config) ? "" : layout.default_hosts_dir);
  return {.kind = Runtime::Kind::containerd,
          .unit = layout.unit,
          .progress_timeout = timeout_from(config.progress_timeout),
          .layout = layout,
          .containerd = config,
          .version_is_guessed = !version,
          .hosts_dirs = hosts_dirs,
          .has_inline_registries = hosts_dirs.empty() && config.has_inline_registries};
}

Runtime read_crio(const Tree& node) {
  return {.kind = Runtime::Kind::crio,
          .unit = "crio.service",
          .progress_timeout = timeout_from(runtime_config::read_crio(node).progress_timeout)};
}

}  // namespace

Runtime read_runtime(const Tree& node, const Layout& layout, const Environment& environment) {
  const std::string socket = name_of(read_kubelet(node, layout).runtime_endpoint.value);
  // Before a node joins, nothing names the socket.
  if (socket.starts_with("crio") || (socket.empty() && read_service(node, "crio.service"))) {
    return read_crio(node);
  }
  if (socket.empty() || socket.starts_with("containerd")) {
    return read_containerd(node, layout.containerd, environment);
  }
  return {};
}

void plan_runtime(Plan& plan, const Runtime& runtime, const config::Settings& settings,
                  const Choices& choices) {
  plan_mirrors(plan, runtime, settings);
  plan_tuning(plan, runtime, choices);
}

void verify_runtime(const Tree& node, const Plan& plan, const Runtime& /*runtime*/) {
  for (const auto& [path, file] : plan.files) {
    const bool is_runtimes = file.reader == Reader::runtime || file.reader == Reader::mirrors;
    if (is_runtimes && node.read(path) != file.text) {
      throw std::runtime_error(path + " is not what setup wrote");
    }
  }
}

std::optional<std::string> crio_file_for_registry(const Tree& node, const std::string& host) {
  std::vector<std::string> paths = node.list("/etc/containers/registries.conf.d");
  paths.emplace_back("/etc/containers/registries.conf");
  for (const std::string& path : paths) {
    if (!path.ends_with(".conf") || is_own(node.read(path))) continue;
    const toml::table file = runtime_config::read_toml(node, path);
    const toml::array* registries = file["registry"].as_array();
    for (std::size_t index = 0; registries != nullptr && index < registries->size(); ++index) {
      const auto registry = file["registry"][index];
      if (registry["prefix"].value_or(registry["location"].value_or(std::string{})) == host) {
        return path;
      }
    }
  }
  return std::nullopt;
}

}  // namespace pulld::setup
