// `pullctl doctor`: reads the node as it is, and changes nothing.

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "copies.hpp"
#include "health.hpp"
#include "journal.hpp"
#include "kubelet.hpp"
#include "pulld/config/duration.hpp"
#include "pulld/config/render.hpp"
#include "pulld/setup/commands.hpp"
#include "report.hpp"
#include "runtime.hpp"
#include "runtime_checks.hpp"
#include "services.hpp"
#include "unit_file.hpp"
#include "watch_checks.hpp"

namespace pulld::setup {
namespace {

constexpr const char* run_setup_again = "pullctl setup --restart-kubelet";

class Doctor {
 public:
  Doctor(const CommonOptions& options, const Environment& environment, DoctorReport& report)
      : environment_{environment},
        report_{report},
        node_{options.root, environment.live_root},
        services_{node_, environment},
        flavour_{options.flavour} {}

  void examine() {
    // Anyone else cannot open pulld's socket, and would be told that pulld is down.
    if (node_.is_live()) node_.require_control();
    attempt("pulld-config", [&] { check_pulld_config(); });
    check_daemon();
    attempt("kubelet-config", [&] {
      const Journal journal{node_};
      const Layout layout =
          find_layout(node_, flavour_.empty() ? journal.choices.flavour : flavour_);
      report_.flavour = layout.flavour;
      check_kubelet(layout);
      check_copies(journal, layout);
      check_restart(layout.unit);
      check_connection(layout);
      if (journal.choices.watch_pods) check_watch(layout);
      attempt("runtime-config", [&] { check_runtime(layout, journal); });
    });
  }

 private:
  // One unreadable file is a finding, and does not hide those that do not depend on it.
  void attempt(const char* check, const std::function<void()>& step) {
    try {
      step();
    } catch (const std::runtime_error& error) {
      report_.problem(check, error.what(), "correct that, then run pullctl doctor again");
    }
  }

  void check_pulld_config() {
    settings_ = read_pulld_config(node_);
    settings_valid_ = true;
    for (std::string& hidden : keys_hidden_by_setup(node_)) {
      report_.warning("setup-overrides", std::move(hidden),
                      "move that key to /etc/pulld/config.d/50-local.yaml, or remove it");
    }
  }

  void check_in_force(const config::Settings& running) {
    if (config::render(running) == config::render(settings_)) return;
    const bool restart = !config::keys_needing_restart(running, settings_).empty();
    report_.warning("pulld-outdated", "pulld runs with other settings than its files have",
                    restart ? "systemctl restart pulld" : "systemctl reload pulld");
  }

  void check_daemon() {
    if (!node_.is_live()) {
      if (!has_unit(node_, "pulld.socket")) {
        report_.warning(
            "pulld-missing", "pulld is not installed in this image",
            "install it before the image boots; a kubelet that is set up needs it to start");
      }
      report_.not_checked.emplace_back("the running pulld and runtime, as --root names an image");
      return;
    }
    const DaemonReport daemon = ask_pulld(environment_, settings_.listen_socket);
    if (daemon.settings && settings_valid_) check_in_force(*daemon.settings);
    if (daemon.error) {
      report_.problem("pulld-down", "pulld does not answer: " + *daemon.error,
                      "systemctl restart pulld.socket pulld.service; journalctl -u pulld says why");
    } else if (!daemon.runtime_reachable) {
      report_.problem(
          "runtime-unreachable", "pulld cannot reach the runtime at " + daemon.runtime_socket,
          "start or restart the runtime, or correct containerRuntimeEndpoint and restart pulld");
    } else if (!daemon.progress_available) {
      warn_of_no_progress(daemon);
    }
    if (!daemon.range_refused_by.empty()) {
      report_.problem(
          "range-refused",
          fmt::format("a pull from {} failed as if Range requests were refused; containerd sends "
                      "them for every blob, since concurrent_layer_fetch_buffer is set",
                      daemon.range_refused_by),
          "pullctl setup --no-fetch-in-parts --restart-runtime, or remove that setting if "
          "--fetch-in-parts did not make it");
    }
  }

  void warn_of_no_progress(const DaemonReport& daemon) {
    std::string what = fmt::format(
        "pulld gets no progress data from {}, so a stuck pull holds its slot for {}, and more than "
        "{} of them can hold up other pulls for 15m",
        daemon.runtime_socket, config::format_duration(settings_.scheduling.slow_threshold),
        settings_.scheduling.max_slow);
    std::string fix =
        "an image proxy hides it; to leave room for more stuck pulls, raise "
        "maxSlowPulls and lower slowPullThreshold";
    if (settings_.progress_source == config::ProgressSource::none) {
      fix = "set progressSource to Auto and restart pulld";
    } else if (!daemon.no_progress_cause.empty()) {
      what += ": " + daemon.no_progress_cause;
      fix = daemon.no_progress_fix;
    }
    report_.warning("no-progress-data", std::move(what), std::move(fix));
  }

  template <class Value>
  void kubelet_problem(const char* check, std::string_view what,
                       const KubeletSetting<Value>& setting) {
    if (setting.from_flag) {
      report_.problem(
          "flag-overrides",
          fmt::format("the kubelet {}, as {} beats every config file", what, setting.source),
          fmt::format("remove the flag, or run {}, which overrides it or says why it cannot",
                      run_setup_again));
    } else {
      report_.problem(check, fmt::format("the kubelet {}, by {}", what, setting.source),
                      run_setup_again);
    }
  }

  void check_kubelet(const Layout& layout) {
    const KubeletSettings kubelet = read_kubelet(node_, layout);
    if (socket_of(kubelet.image_endpoint.value) != socket_of(settings_.listen_socket)) {
      kubelet_problem("kubelet-bypasses", "bypasses pulld", kubelet.image_endpoint);
    } else if (const auto service = read_service(node_, layout.unit);
               service && std::ranges::count(service->after, "pulld.socket") == 0) {
      report_.warning("unit-order",
                      layout.unit + " does not ask for pulld.socket, and exits without it",
                      "pullctl setup");
    }
    if (kubelet.serialize.value) {
      kubelet_problem("kubelet-serialises", "sends one pull at a time", kubelet.serialize);
    } else if (kubelet.max_parallel.value) {
      report_.problem("kubelet-limits-parallel",
                      fmt::format("the kubelet sends at most {} pulls at a time, by {}",
                                  *kubelet.max_parallel.value, kubelet.max_parallel.source),
                      "remove maxParallelImagePulls there and restart the kubelet");
    }
    if (kubelet.qps.value != 0) {
      kubelet_problem("kubelet-rate-limits",
                      fmt::format("fails pulls beyond {} a second", kubelet.qps.value),
                      kubelet.qps);
    }
  }

  // Setup's files hold copies of the kubelet's command and limits.
  void check_copies(const Journal& journal, const Layout& layout) {
    if (!journal.has_file_for(Reader::systemd) || !settings_valid_) return;
    if (!journal.has_file_for(Reader::refresh)) {
      report_.warning(
          "refresh-off",
          layout.unit + " does not refresh setup's files, so they can hide a later change",
          "pullctl setup");
    }
    if (const auto what = outdated_copy(node_, journal, layout, environment_)) {
      report_.problem("setup-outdated", *what + " since setup, whose files hide that",
                      run_setup_again);
    }
  }

  // Files can say that the kubelet uses pulld when the running one does not.
  void check_connection(const Layout& layout) {
    // A kubelet fails until its node joins and so gets a config file.
    const auto config = flag_value(layout.arguments, "--config");
    if ((!config || node_.exists(*config)) && services_.is_failing(layout.unit)) {
      report_.problem(
          "kubelet-down",
          fmt::format("{} keeps failing: {}", layout.unit, services_.last_words(layout.unit)),
          "correct that, or run pullctl setup --undo to take pulld out");
    }
    const bool should_be = report_.healthy() && services_.is_active(layout.unit);
    if (!should_be || Health{services_, environment_, settings_.listen_socket}.kubelet_is(true)) {
      return;
    }
    report_.problem("kubelet-not-connected",
                    layout.unit + " runs, but makes no image call to pulld",
                    fmt::format("systemctl restart {0}; journalctl -u {0} says more", layout.unit));
  }

  void check_restart(const std::string& unit) {
    if (!services_.is_outdated(unit)) return;
    report_.problem("restart-needed", unit + " has not restarted since setup changed its files",
                    std::string{"pullctl setup "} + restart_option(unit));
  }

  void check_watch(const Layout& layout) {
    const std::string& socket = settings_.listen_socket;
    // pulld-watch is of no use to a kubelet that bypasses pulld.
    if (socket_of(read_kubelet(node_, layout).image_endpoint.value) != socket_of(socket)) return;
    const bool awaits_kubelet = services_.available() && !services_.is_active(layout.unit);
    if (check_watch_files(node_, layout, socket, report_) && node_.is_live() && !awaits_kubelet) {
      check_running_watch(services_, environment_, socket, report_);
    }
  }

  void check_runtime(const Layout& layout, const Journal& journal) {
    const Runtime runtime = read_runtime(node_, layout, environment_);
    if (!runtime.unit.empty() && runtime.unit != layout.unit) check_restart(runtime.unit);
    check_runtime_settings(node_, runtime, settings_, report_);
    if (settings_valid_) {
      check_runtime_files(journal, layout, environment_, node_, settings_, report_);
    }
  }

  const Environment& environment_;
  DoctorReport& report_;
  Tree node_;
  Services services_;
  std::string flavour_;
  config::Settings settings_;
  bool settings_valid_ = false;
};

}  // namespace

int run_doctor(const CommonOptions& options, const Environment& environment) {
  DoctorReport report;
  try {
    Doctor{options, environment, report}.examine();
  } catch (const std::exception& error) {
    report.findings.push_back({"node", Finding::Severity::problem, error.what(),
                               "correct that, then run pullctl doctor again"});
  }
  print(report, options.json, environment);
  return report.healthy() ? exit_ok : exit_failed;
}

}  // namespace pulld::setup
