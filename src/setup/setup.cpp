// `pullctl setup`: plan from the stock node, then move the files and services there.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <system_error>

#include "journal.hpp"
#include "kubelet.hpp"
#include "pulld/base/files.hpp"
#include "pulld/config/render.hpp"
#include "pulld/setup/commands.hpp"
#include "report.hpp"
#include "runtime.hpp"
#include "services.hpp"
#include "unit_file.hpp"
#include "watch_files.hpp"
#include "watch_service.hpp"

namespace pulld::setup {
namespace {

// Locking a folder that is there anyway leaves nothing behind.
Descriptor lock_node(const Tree& node, bool dry_run) {
  if (!dry_run) node.require_control();
  const std::string folder = node.on_disk("/etc");
  Descriptor lock{::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  if (!lock) throw std::system_error(errno, std::generic_category(), folder);
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    throw std::runtime_error("another `pullctl setup` is running");
  }
  return lock;
}

// Moves the changes of one reader out of `changes`.
std::vector<Change> take(std::vector<Change>& changes, Reader reader) {
  const auto is_theirs = [reader](const Change& change) { return change.reader == reader; };
  std::vector<Change> taken;
  std::ranges::copy_if(changes, std::back_inserter(taken), is_theirs);
  std::erase_if(changes, is_theirs);
  return taken;
}

class Setup {
 public:
  Setup(const SetupOptions& options, const Environment& environment, SetupReport& report)
      : options_{options},
        environment_{environment},
        report_{report},
        node_{options.common.root, environment.live_root},
        lock_{lock_node(node_, options.dry_run)},
        journal_{node_},
        services_{node_, environment} {
    if (!options.common.flavour.empty()) journal_.choices.flavour = options.common.flavour;
  }

  void hand_over() {
    const bool restarts = options_.restart_kubelet || options_.restart_runtime;
    if (restarts && !options_.dry_run && !services_.available()) {
      throw std::runtime_error("cannot restart anything: systemd does not run on this root");
    }
    Choices& choices = journal_.choices;
    if (options_.mode != Mode::keep) choices.mode = options_.mode;
    if (options_.metrics_address) choices.metrics_address = options_.metrics_address;
    choices.lift_download_limit = choices.lift_download_limit || options_.lift_download_limit;
    choices.tune_runtime = options_.tune_runtime.value_or(choices.tune_runtime);
    choices.fetch_in_parts = options_.fetch_in_parts.value_or(choices.fetch_in_parts);
    choices.watch_pods = options_.watch_pods.value_or(choices.watch_pods);

    Plan plan{.node = journal_.stock()};
    const Layout layout = find_layout(plan.node, choices.flavour);
    const Runtime runtime = read_runtime(plan.node, layout, environment_);
    report_.flavour = layout.flavour;
    kubelet_unit_ = layout.unit;
    runtime_unit_ = runtime.unit;

    const config::Settings settings = plan_pulld_config(plan, layout, choices);
    plan_mirrors(plan, runtime, settings);
    plan_tuning(plan, runtime, choices);
    plan_hand_over(plan, layout, settings.listen_socket);
    plan_crictl(plan, layout, settings.listen_socket);
    const bool watches = choices.watch_pods && plan_watch(plan, layout, settings.listen_socket);
    report_.notes = std::move(plan.notes);
    if (!node_.is_live() && !has_unit(node_, "pulld.socket")) {
      report_.notes.emplace_back(
          "pulld is not installed in this image. Install it, or the kubelet will not start.");
    }

    std::vector<Change> changes = journal_.changes_to(plan.files);
    if (options_.dry_run) {
      report_.changes = std::move(changes);
      return;
    }
    const std::vector<Change> for_watch = take(changes, Reader::watch);
    start_pulld(take(changes, Reader::pulld), settings);
    apply(changes);
    // pulld-watch comes last, so that the hand-over is whole whatever becomes of it.
    if (watches) {
      switch_watch_on(for_watch);
    } else {
      switch_watch_off(for_watch);
    }
  }

  void undo() {
    std::vector<Change> changes = journal_.changes_to({});
    if (options_.dry_run) {
      report_.changes = changes;
      return;
    }
    const Tree stock = journal_.stock();
    const std::optional<std::string> dependent = look_for_units(stock);
    const bool watch_was_on = switch_watch_off(take(changes, Reader::watch));
    // Once its files are stock, anything may restart the kubelet onto the runtime.
    if (node_.is_live()) {
      note(await_private_pulls(services_, environment_, pulld_socket(), watch_was_on));
    }
    apply(changes);
    if (dependent) {
      throw std::runtime_error(fmt::format(
          "the kubelet still uses pulld through {}, which setup did not write; remove that and "
          "restart the kubelet",
          *dependent));
    }
    // pulld runs on with its settings: a kubelet that has not restarted still depends on them.
  }

 private:
  // Returns what points the stock kubelet at pulld, if anything does. A way back must not depend
  // on the node being in order, so what cannot be read is only noted.
  std::optional<std::string> look_for_units(const Tree& stock) {
    try {
      if (!has_kubelet(stock)) return std::nullopt;
      const Layout layout = find_layout(stock, journal_.choices.flavour);
      report_.flavour = layout.flavour;
      kubelet_unit_ = layout.unit;
      const auto endpoint = read_kubelet(stock, layout).image_endpoint;
      const auto uses = [&](const config::Settings& settings) {
        return socket_of(endpoint.value) == socket_of(settings.listen_socket);
      };
      if (uses({}) || uses(read_pulld_config(stock))) return endpoint.source;
      runtime_unit_ = read_runtime(stock, layout, environment_).unit;
    } catch (const std::runtime_error& error) {
      report_.notes.push_back(fmt::format("Could not check the result: {}.", error.what()));
    }
    return std::nullopt;
  }

  // Gives pulld its settings, and takes them back unless it then answers.
  void start_pulld(const std::vector<Change>& changes, const config::Settings& settings) {
    const bool restart = !changes.empty() && needs_restart(settings);
    const char* verb = restart ? "restart" : "reload-or-restart";
    for (const Change& change : changes) write(change);
    try {
      services_.systemctl({"start", "pulld.socket"});
      services_.systemctl({verb, "pulld.service"});
      if (node_.is_live()) check_pulld(settings, !changes.empty());
    } catch (const std::runtime_error& error) {
      for (const Change& change : changes) {
        journal_.apply({change.path, change.reader, change.after, change.before});
      }
      journal_.finish();
      report_.changes.clear();
      report_.notes.clear();
      if (services_.available() && !changes.empty()) {
        environment_.run({"systemctl", verb, "pulld.service"});
      }
      throw std::runtime_error(fmt::format("{}; nothing was changed", error.what()));
    }
  }

  bool needs_restart(const config::Settings& settings) const {
    try {
      return !config::keys_needing_restart(read_pulld_config(node_), settings).empty();
    } catch (const std::runtime_error&) {
      return true;  // Someone broke the drop-in that is about to be replaced.
    }
  }

  void check_pulld(const config::Settings& settings, bool reconfigured) {
    const DaemonReport daemon = ask_pulld(environment_, settings.listen_socket);
    if (daemon.error) throw std::runtime_error("pulld does not answer: " + *daemon.error);
    if (settings.runtime_socket &&
        socket_of(*settings.runtime_socket) != socket_of(daemon.runtime_socket)) {
      if (!services_.available() || reconfigured) {
        throw std::runtime_error(fmt::format("pulld runs with the runtime at {}, not {}",
                                             daemon.runtime_socket, *settings.runtime_socket));
      }
      services_.systemctl({"restart", "pulld.service"});
      return check_pulld(settings, true);
    }
    if (!daemon.runtime_reachable) {
      // At first boot the runtime may start later, with the kubelet.
      if (!services_.available() || services_.is_active(kubelet_unit_)) {
        throw std::runtime_error("pulld cannot reach the runtime at " + daemon.runtime_socket);
      }
      report_.notes.push_back(fmt::format(
          "The runtime at {} is not up yet; pulld will wait for it.", daemon.runtime_socket));
    }
    if (reconfigured && !services_.available()) {
      report_.notes.emplace_back("Restart pulld for its new settings, and then the kubelet.");
    }
  }

  // A way back must not depend on pulld's files being in order.
  std::string pulld_socket() const {
    try {
      return read_pulld_config(node_).listen_socket;
    } catch (const std::runtime_error&) {
      return config::Settings{}.listen_socket;
    }
  }

  void switch_watch_on(const std::vector<Change>& changes) {
    write_watch_files(changes);
    // Otherwise the kubelet will start it. What it would wait for may be running this very command.
    if (services_.is_active(kubelet_unit_) || services_.is_active(watch_unit)) {
      note(start_watch(services_));
    }
  }

  // Returns whether it was on. Its files go first, or a kubelet that restarts would start it again.
  bool switch_watch_off(const std::vector<Change>& changes) {
    write_watch_files(changes);
    const bool was_on = !changes.empty() || services_.is_active(watch_unit);
    if (was_on && has_unit(node_, watch_unit)) note(stop_watch(services_));
    return was_on;
  }

  void write_watch_files(const std::vector<Change>& changes) {
    if (changes.empty()) return;
    services_.mark_outdated(watch_unit);
    for (const Change& change : changes) write(change);
    services_.systemctl({"daemon-reload"});
    journal_.finish();
  }

  void note(std::optional<std::string> text) {
    if (text) report_.notes.push_back(std::move(*text));
  }

  void write(const Change& change) {
    if (const auto copy = journal_.apply(change)) {
      report_.notes.push_back(
          fmt::format("{} had been edited; that version is now {}.", change.path, *copy));
    }
    report_.changes.push_back(change);
  }

  void mark_outdated(const std::vector<Change>& changes) {
    for (const Change& change : changes) {
      if (change.reader == Reader::kubelet || change.reader == Reader::systemd) {
        services_.mark_outdated(kubelet_unit_);
      } else if (change.reader == Reader::runtime && !runtime_unit_.empty()) {
        services_.mark_outdated(runtime_unit_);
      }
    }
  }

  void apply(const std::vector<Change>& changes) {
    // Units are marked before the change in case this run is interrupted, and after it in case
    // one restarted meanwhile.
    mark_outdated(changes);
    for (const Change& change : changes) write(change);
    // This comes before finish() removes a --config-dir that the loaded unit needs to start.
    services_.systemctl({"daemon-reload"});
    mark_outdated(changes);
    journal_.finish();

    if (runtime_unit_ == kubelet_unit_) {
      return restart(kubelet_unit_, options_.restart_kubelet || options_.restart_runtime);
    }
    if (!runtime_unit_.empty()) restart(runtime_unit_, options_.restart_runtime);
    restart(kubelet_unit_, options_.restart_kubelet);
  }

  void restart(const std::string& unit, bool allowed) {
    if (!services_.is_outdated(unit)) return;
    if (allowed) services_.systemctl({"restart", unit});
    (allowed ? report_.restarted : report_.restart_needed).push_back(unit);
  }

  const SetupOptions& options_;
  const Environment& environment_;
  SetupReport& report_;
  Tree node_;
  Descriptor lock_;
  Journal journal_;
  Services services_;
  std::string kubelet_unit_ = "kubelet.service";
  std::string runtime_unit_;
};

}  // namespace

int run_setup(const SetupOptions& options, const Environment& environment) {
  SetupReport report{.dry_run = options.dry_run};
  try {
    Setup setup{options, environment, report};
    if (options.undo) {
      setup.undo();
    } else {
      setup.hand_over();
    }
  } catch (const std::exception& error) {
    report.error = error.what();
  }
  print(report, options.common.json, environment);
  return report.error.empty() ? exit_ok : exit_failed;
}

}  // namespace pulld::setup
