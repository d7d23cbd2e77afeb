#include "runtime.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "edits.hpp"
#include "kubelet.hpp"
#include "mirrors.hpp"
#include "pulld/config/duration.hpp"
#include "pulld/runtime_config/crio.hpp"
#include "tuning.hpp"
#include "unit_file.hpp"

namespace pulld::setup {
namespace {

std::optional<Duration> timeout_from(std::string_view text) {
  const auto timeout = config::parse_duration(text);
  return timeout && *timeout > Duration{} ? timeout : std::nullopt;
}

// A node can have several containerds, such as Docker's beside a distribution's own.
std::string doubt_about_socket(const Tree& node, const Runtime& runtime,
                               const std::string& kubelets) {
  const std::string& flag = runtime.program.socket_flag();
  const std::string own = socket_of(flag.empty() ? runtime.containerd.socket : flag);
  if (kubelets.empty() || runtime.unit != ContainerdLayout{}.unit ||
      node.resolve(own) == node.resolve(kubelets)) {
    return {};
  }
  return fmt::format("the kubelet uses the containerd at {}, but {} is for the one at {}", kubelets,
                     runtime.program.layout().config, own);
}

Runtime read_containerd(const Tree& node, const ContainerdLayout& layout,
                        const std::string& kubelets_socket, const Environment& environment) {
  Runtime runtime{.kind = Runtime::Kind::containerd,
                  .unit = layout.unit,
                  .program = {node, layout, environment}};
  try {
    runtime.containerd = runtime.program.settings(node).front().config;
  } catch (const std::runtime_error& error) {
    // containerd 1.x takes files that are not TOML. Only a change to them has to be refused.
    if (!runtime.program.loads_its_files(node)) throw;
    runtime.doubt = error.what();
    return runtime;
  }
  runtime.progress_timeout = timeout_from(runtime.containerd.progress_timeout);
  runtime.version_is_guessed = !runtime.program.version_is_known();
  runtime.doubt = runtime.program.doubt();
  if (runtime.doubt.empty()) runtime.doubt = doubt_about_socket(node, runtime, kubelets_socket);
  return runtime;
}

Runtime read_crio(const Tree& node) {
  return {.kind = Runtime::Kind::crio,
          .unit = "crio.service",
          .progress_timeout = timeout_from(runtime_config::read_crio(node).progress_timeout)};
}

}  // namespace

Runtime read_runtime(const Tree& node, const Layout& layout, const Environment& environment) {
  const std::string socket = socket_of(read_kubelet(node, layout).runtime_endpoint.value);
  // Before a node joins, nothing names the socket.
  if (name_of(socket).starts_with("crio") ||
      (socket.empty() && read_service(node, "crio.service"))) {
    return read_crio(node);
  }
  if (socket.empty() || name_of(socket).starts_with("containerd")) {
    return read_containerd(node, layout.containerd, socket, environment);
  }
  return {};
}

void plan_runtime(Plan& plan, const Runtime& runtime, const config::Settings& settings,
                  const Choices& choices) {
  plan_mirrors(plan, runtime, settings);
  plan_tuning(plan, runtime, choices);
  plan_progress_timeout(plan, runtime, settings);
}

void verify_runtime(const Tree& node, const Plan& plan, const Runtime& runtime) {
  bool has_edits = false;
  for (const auto& [path, file] : plan.files) {
    if (file.reader != Reader::runtime && file.reader != Reader::mirrors) continue;
    if (without_marks(node.read(path).value_or("")) != without_marks(file.text)) {
      throw std::runtime_error(path + " is not what setup wrote");
    }
    has_edits = has_edits || file.reader == Reader::runtime;
  }
  if (runtime.kind != Runtime::Kind::containerd || !has_edits) return;
  const ContainerdSettings meant = runtime.program.settings_of_copy(plan.node).front();
  const ContainerdSettings found = runtime.program.settings(node).front();
  if (!found.config.refusal.empty()) {
    throw std::runtime_error("containerd would not start: " + found.config.refusal);
  }
  if (const auto changed = differences(meant, found); !changed.empty()) {
    throw std::runtime_error("containerd's settings are not those that setup planned: " +
                             list_of(changed));
  }
}

void require_proven_files(const Tree& node, const Runtime& runtime, const Services& services) {
  if (runtime.kind != Runtime::Kind::containerd || !runtime.doubt.empty()) return;
  const auto since = services.known_since(runtime.unit);
  for (const std::string& path : runtime.program.files(node).paths) {
    if (!since || !node.exists(path)) continue;
    if (std::filesystem::last_write_time(node.on_disk(path)) <= *since) continue;
    throw std::runtime_error(fmt::format(
        "{0} has changed since {1} started, and setup could not roll that back; restart {1} "
        "yourself, then run setup again",
        path, runtime.unit));
  }
}

void require_certainty(const Runtime& runtime, const std::string& deed) {
  if (!runtime.doubt.empty()) {
    throw std::runtime_error(fmt::format("cannot {}: {}", deed, runtime.doubt));
  }
  if (!runtime.containerd.refusal.empty()) {
    throw std::runtime_error(
        fmt::format("cannot {}: containerd would not start with {} and its imports, as {}", deed,
                    runtime.program.layout().config, runtime.containerd.refusal));
  }
}

std::string version_caveat(const Runtime& runtime, const runtime_config::ContainerdConfig& config) {
  if (!runtime.version_is_guessed) return {};
  return fmt::format(" on containerd {}.{}, and its version is unknown here; run setup on the node",
                     config.version[0], config.version[1]);
}

}  // namespace pulld::setup
