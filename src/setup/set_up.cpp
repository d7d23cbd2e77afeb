// `pullctl setup`: plans from the stock node, checks the plan, and only then moves the files and
// services there. If the node does not work afterwards, it rolls back.

#include <algorithm>
#include <iterator>
#include <stdexcept>

#include "editor.hpp"
#include "flavour.hpp"
#include "health.hpp"
#include "kubelet_probe.hpp"
#include "pulld_service.hpp"
#include "rollback.hpp"
#include "runtime.hpp"
#include "unit_file.hpp"

namespace pulld::setup {
namespace {

void remember(const SetupOptions& options, Choices& choices) {
  if (options.mode != Mode::keep) choices.mode = options.mode;
  if (options.metrics_address) choices.metrics_address = options.metrics_address;
  if (options.lift_download_limit || options.tune_runtime || options.fetch_in_parts) {
    choices.edited_keys.clear();
  }
  choices.lift_download_limit = choices.lift_download_limit || options.lift_download_limit;
  choices.tune_runtime = options.tune_runtime.value_or(choices.tune_runtime);
  choices.fetch_in_parts = options.fetch_in_parts.value_or(choices.fetch_in_parts);
  choices.watch_pods = options.watch_pods.value_or(choices.watch_pods);
}

bool may_restart_kubelet(const Editor& editor, const SetupOptions& options) {
  return options.restart_kubelet ||
         (options.restart_runtime && editor.runtime_unit == editor.kubelet_unit);
}

// The runtime has to work before the kubelet restarts, as a kubelet without one exits. A unit is
// checked whoever restarted it: the kubelet's may follow the runtime's.
void restart_and_verify(Editor& editor, const SetupOptions& options, const Health& health,
                        const Rollback& rollback) {
  const std::string& runtime = editor.runtime_unit;
  const std::string& kubelet = editor.kubelet_unit;
  const bool verifies = options.restart_kubelet || options.restart_runtime;
  if (!runtime.empty() && runtime != kubelet) {
    editor.restart_if_outdated(runtime, options.restart_runtime);
    if (verifies && rollback.has_restarted(runtime)) {
      health.await_runtime(runtime);
      editor.services.mark_current(runtime);
    }
  }
  editor.restart_if_outdated(kubelet, may_restart_kubelet(editor, options));
  if (verifies && rollback.has_restarted(kubelet)) {
    health.await_kubelet(kubelet);
    health.await_runtime(kubelet);
    editor.services.mark_current(kubelet);
  } else if (verifies && editor.services.is_failing(kubelet)) {
    editor.note(kubelet +
                " keeps failing, as it did before, so setup could not try it with pulld.");
  }
}

}  // namespace

void set_up(Editor& editor, const SetupOptions& options, const Environment& environment,
            SetupReport& report) {
  const bool restarts = options.restart_kubelet || options.restart_runtime;
  if (restarts && !options.dry_run && !editor.services.available()) {
    throw std::runtime_error("cannot restart anything: systemd does not run on this root");
  }
  Choices& choices = editor.journal.choices;
  remember(options, choices);

  const Tree stock = editor.journal.stock();
  Plan plan{.node = stock};
  const Layout layout = find_layout(plan.node, choices.flavour);
  const Runtime runtime = read_runtime(plan.node, layout, environment);
  report.flavour = layout.flavour;
  editor.kubelet_unit = layout.unit;
  editor.runtime_unit = runtime.unit;

  const config::Settings settings = plan_pulld_config(plan, layout, choices);
  const std::string& socket = settings.listen_socket;
  plan_runtime(plan, runtime, settings, choices);
  plan_kubelet(plan, layout, socket, environment);
  plan_crictl(plan, layout, socket);
  const bool watches = choices.watch_pods && plan_watch(plan, layout, socket);
  plan_refresh(plan, layout);

  std::vector<Change> changes = editor.journal.changes_to(plan.files);
  editor.journal.check_writable(changes);
  const bool will_restart =
      may_restart_kubelet(editor, options) && editor.services.is_active(layout.unit);
  report.notes = editor.journal.settings_that_stay();
  std::ranges::copy(plan.notes, std::back_inserter(report.notes));
  if (affect_kubelet(changes) || editor.services.is_outdated(layout.unit)) {
    editor.note(prove_kubelet_settings(stock, plan.node, layout, will_restart, environment));
  }
  const bool changes_runtime = std::ranges::count(changes, Reader::runtime, &Change::reader) > 0;
  if (options.restart_runtime && runtime.unit != layout.unit &&
      (changes_runtime || editor.services.is_outdated(runtime.unit))) {
    require_proven_files(editor.node, runtime, editor.services);
  }
  if (!editor.node.is_live() && !has_unit(editor.node, "pulld.socket")) {
    editor.note("pulld is not installed in this image. Install it, or the kubelet will not start.");
  }
  if (options.dry_run) {
    report.changes = std::move(changes);
    return;
  }

  Rollback rollback{editor, restarts, environment, report};
  try {
    const std::vector<Change> for_watch = take(changes, Reader::watch);
    start_pulld(editor, take(changes, Reader::pulld), settings, environment);
    editor.apply(changes);
    verify_runtime(editor.node, plan, runtime);
    restart_and_verify(editor, options, Health{editor.services, environment, socket}, rollback);
    // pulld-watch comes last, so that nothing is fetched ahead for a kubelet that may roll back.
    if (watches) {
      editor.switch_watch_on(for_watch);
    } else {
      editor.switch_watch_off(for_watch);
    }
  } catch (const std::exception& error) {
    rollback.run(error.what());
  }
}

}  // namespace pulld::setup
