// Runs `pullctl setup`, and prints its report.

#include <unistd.h>

#include <csignal>
#include <ostream>
#include <stdexcept>

#include "editor.hpp"
#include "pulld/setup/commands.hpp"

namespace pulld::setup {
namespace {

// systemd fails the kubelet's start after 90 s by default. The journal makes it safe to end sooner.
constexpr unsigned refresh_limit_seconds = 60;

// Ctrl-C, a lost terminal or a pod's deletion would stop a run between a restart and its rollback.
// They take effect when the run is over.
class DeferredSignals {
 public:
  DeferredSignals() {
    sigset_t deferred;
    ::sigemptyset(&deferred);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) ::sigaddset(&deferred, signal);
    ::pthread_sigmask(SIG_BLOCK, &deferred, &before_);
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

void run(const SetupOptions& options, const Environment& environment, SetupReport& report) {
  const auto editor = Editor::open(options, environment, report);
  if (options.refresh) {
    // The run that holds the node has just planned these files, and may be restarting the kubelet.
    if (editor) refresh(*editor, environment, report);
  } else if (!editor) {
    throw std::runtime_error("another `pullctl setup` is running");
  } else if (options.undo) {
    undo(*editor, options, environment, report);
  } else {
    set_up(*editor, options, environment, report);
  }
}

}  // namespace

int run_setup(const SetupOptions& options, const Environment& environment) {
  const DeferredSignals deferred;
  SetupReport report{.dry_run = options.dry_run, .undo = options.undo};
  if (options.refresh) ::alarm(refresh_limit_seconds);
  try {
    run(options, environment, report);
  } catch (const std::exception& error) {
    report.error = error.what();
  }
  ::alarm(0);
  const bool is_routine = options.refresh && report.changes.empty() && report.error.empty();
  if (!is_routine || options.common.json) print(report, options.common.json, environment);
  environment.out.flush();
  return report.error.empty() ? exit_ok : exit_failed;
}

}  // namespace pulld::setup
