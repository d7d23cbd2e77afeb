#include "watch_checks.hpp"

#include <algorithm>

#include "unit_file.hpp"
#include "watch_files.hpp"

namespace pulld::setup {
namespace {

// Gives pulld-watch a few seconds to connect, as it or pulld may have just started.
DaemonReport ask_about_watch(const Environment& environment, const std::string& socket) {
  DaemonReport daemon;
  await(environment, std::chrono::seconds{5}, [&] {
    daemon = environment.ask_daemon(socket);
    return daemon.error || daemon.watch_connected;
  });
  return daemon;
}

}  // namespace

bool check_watch_files(const Tree& node, const Layout& layout, const std::string& socket,
                       DoctorReport& report) {
  Plan plan{.node = node};
  const bool needed = plan_watch(plan, layout, socket);
  const Content written = node.read(watch_drop_in);
  if (written && (!needed || written != plan.node.read(watch_drop_in))) {
    report.warning(
        "watch-outdated",
        "the kubelet's flags or environment are no longer those that pulld-watch was given",
        "pullctl setup");
  }
  if (!needed) return false;
  if (!has_unit(node, watch_unit)) {
    report.warning("watch-off", "pulld-watch is not installed, so nothing is fetched ahead",
                   "install pulld's package, then run pullctl setup");
    return false;
  }
  const Service kubelet = read_service(node, layout.unit).value_or(Service{});
  if (std::ranges::count(kubelet.wants, watch_unit) > 0) return true;
  report.warning("watch-off", "pulld-watch is not switched on, so nothing is fetched ahead",
                 "pullctl setup, or pullctl setup --no-watch-pods to do without");
  return false;
}

void check_running_watch(const Services& services, const Environment& environment,
                         const std::string& socket, DoctorReport& report) {
  const std::string restart = "systemctl restart pulld-watch";
  const std::string restart_and_ask = restart + "; journalctl -u pulld-watch says why";
  if (services.available() && !services.is_active(watch_unit)) {
    return report.warning("watch-down", "pulld-watch is not running, so nothing is fetched ahead",
                          restart_and_ask);
  }
  if (services.is_outdated(watch_unit)) {
    report.warning("watch-outdated", "pulld-watch has not restarted since setup changed its files",
                   restart);
  }
  const DaemonReport daemon = ask_about_watch(environment, socket);
  if (daemon.error) return;  // That has a finding of its own.
  if (!daemon.watch_connected) {
    return report.warning("watch-disconnected",
                          "pulld-watch is not connected to pulld, so nothing is fetched ahead",
                          restart_and_ask);
  }
  if (!daemon.watch_problem.empty()) {
    report.warning(
        "watch-api-server", "pulld-watch does not see the API server: " + daemon.watch_problem,
        "join the node if it has not joined; otherwise journalctl -u pulld-watch says more");
  }
  if (daemon.runtime_reachable && !daemon.can_keep_private) {
    report.notes.emplace_back(
        "an image that needs a pod's pull secret is not fetched ahead, as pulld can keep one "
        "private only on containerd, with no image proxy and with progress data");
  }
}

}  // namespace pulld::setup
