#pragma once

#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "pulld/config/settings.hpp"

// `pullctl setup` and `pullctl doctor`. Both report their own errors and return the exit code.
namespace pulld::setup {

inline constexpr int exit_ok = 0;
inline constexpr int exit_failed = 1;  // Doctor found a problem; warnings do not count.

// What a running pulld says about itself.
struct DaemonReport {
  std::optional<std::string> error;  // Why pulld did not answer; the rest is then unset.
  bool runtime_reachable = false;
  std::string runtime_socket;
  bool progress_available = false;
  std::string no_progress_cause;  // Set if the runtime could show progress.
  std::string no_progress_fix;
  std::string range_refused_by;  // A registry that failed a pull, as layers are fetched in parts.
  bool kubelet_connected = false;
  bool watch_connected = false;
  std::string watch_problem;  // Why a connected pulld-watch does not see the API server.
  bool can_keep_private = false;
  int private_pulls = 0;  // Those whose image a kubelet that bypassed pulld could see.
  std::optional<config::Settings> settings;  // Unset if this version cannot parse them.
};

struct CommandResult {
  int status = 0;  // 127 if the program could not be started.
  std::string output;
};

// Runs a program from PATH without a shell, and collects its standard output and error. It kills
// one that does not end in time.
CommandResult run_program(const std::vector<std::string>& arguments);

void pause_briefly();

struct Environment {
  std::ostream& out;
  std::ostream& err;
  // Asks the pulld on this socket path, within a few seconds. Never throws.
  std::function<DaemonReport(const std::string& socket)> ask_daemon;
  // Sends an image call through that pulld to the runtime, and returns the error if there is one.
  std::function<std::optional<std::string>(const std::string& socket)> try_image_call;
  std::function<CommandResult(const std::vector<std::string>&)> run = run_program;
  std::function<void()> pause = pause_briefly;  // Between two questions to pulld.
  std::string live_root = "/";                  // The root that these functions act on.
};

struct CommonOptions {
  std::string root = "/";  // Any other root is an image being built: nothing is asked or restarted.
  std::string flavour;     // One of flavour_names(); empty detects it.
  bool json = false;
};

enum class Mode { keep, observe, automatic, serial, parallel };

struct SetupOptions {
  CommonOptions common;
  Mode mode = Mode::keep;                      // `keep` carries the kubelet's limits over.
  std::optional<std::string> metrics_address;  // As metricsBindAddress; "" turns metrics off.
  bool lift_download_limit = false;
  std::optional<bool> tune_runtime;  // Unset keeps what an earlier run was told.
  std::optional<bool> fetch_in_parts;
  std::optional<bool> watch_pods;
  bool restart_kubelet = false;
  bool restart_runtime = false;
  bool dry_run = false;
  bool undo = false;
  bool refresh = false;  // Only brings the copies of the kubelet's settings up to date.
};

std::vector<std::string> flavour_names();

int run_setup(const SetupOptions& options, const Environment& environment);
int run_doctor(const CommonOptions& options, const Environment& environment);

}  // namespace pulld::setup
