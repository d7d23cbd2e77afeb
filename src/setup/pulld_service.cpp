#include "pulld_service.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "kubelet.hpp"
#include "pulld/config/render.hpp"

namespace pulld::setup {
namespace {

void check_pulld(Editor& editor, const config::Settings& settings, const Environment& environment,
                 bool reconfigured) {
  const Services& services = editor.services;
  // At first boot the runtime starts later, with the kubelet, and nothing should wait for it.
  const bool needs_runtime = !services.available() || services.is_active(editor.kubelet_unit);
  const DaemonReport daemon = needs_runtime ? ask_pulld(environment, settings.listen_socket)
                                            : environment.ask_daemon(settings.listen_socket);
  if (daemon.error) throw std::runtime_error("pulld does not answer: " + *daemon.error);
  if (settings.runtime_socket &&
      socket_of(*settings.runtime_socket) != socket_of(daemon.runtime_socket)) {
    if (!services.available() || reconfigured) {
      throw std::runtime_error(fmt::format("pulld runs with the runtime at {}, not {}",
                                           daemon.runtime_socket, *settings.runtime_socket));
    }
    services.systemctl({"restart", "pulld.service"});
    return check_pulld(editor, settings, environment, true);
  }
  if (!daemon.runtime_reachable) {
    if (needs_runtime) {
      throw std::runtime_error("pulld cannot reach the runtime at " + daemon.runtime_socket);
    }
    editor.note(fmt::format("The runtime at {} is not up yet; pulld will wait for it.",
                            daemon.runtime_socket));
  } else if (needs_runtime) {
    const auto error = environment.try_image_call(settings.listen_socket);
    if (error) throw std::runtime_error("an image call through pulld fails: " + *error);
  }
  if (reconfigured && !services.available()) {
    editor.note("Restart pulld for its new settings, and then the kubelet.");
  }
}

}  // namespace

std::optional<config::Settings> try_pulld_config(const Tree& node) {
  try {
    return read_pulld_config(node);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

std::string pulld_socket(const Tree& node) {
  return try_pulld_config(node).value_or(config::Settings{}).listen_socket;
}

void reconfigure_pulld(const Editor& editor, const std::optional<config::Settings>& settings) {
  const auto now = try_pulld_config(editor.node);
  const bool reloads = settings && now && config::keys_needing_restart(*settings, *now).empty();
  editor.services.systemctl({reloads ? "reload-or-restart" : "restart", "pulld.service"});
}

void start_pulld(Editor& editor, const std::vector<Change>& changes,
                 const config::Settings& settings, const Environment& environment) {
  const auto before = try_pulld_config(editor.node);
  editor.write(changes);
  editor.services.systemctl({"start", "pulld.socket"});
  reconfigure_pulld(editor, before);
  if (editor.node.is_live()) check_pulld(editor, settings, environment, !changes.empty());
}

}  // namespace pulld::setup
