// `pullctl setup --undo`. A way back must not depend on the node being in order, so what cannot be
// read is only noted. But it fails while the kubelet would still use pulld, as removing the package
// would then leave the kubelet on a dead socket.

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "editor.hpp"
#include "health.hpp"
#include "kubelet.hpp"
#include "kubelet_probe.hpp"
#include "kubelet_program.hpp"
#include "pulld_service.hpp"
#include "runtime.hpp"
#include "watch_service.hpp"

namespace pulld::setup {
namespace {

struct StockKubelet {
  std::optional<Layout> layout;
  std::string dependent;  // What points it at pulld, if anything does.
};

// Also tells the editor the node's units.
StockKubelet examine_stock(Editor& editor, const std::string& socket,
                           const Environment& environment) {
  const Tree stock = editor.journal.stock();
  std::optional<Layout> layout;
  try {
    if (!has_kubelet(stock)) return {};
    layout = find_layout(stock, editor.journal.choices.flavour);
    editor.kubelet_unit = layout->unit;
    const auto endpoint = read_kubelet(stock, *layout).image_endpoint;
    for (const std::string& pullds : {socket, config::Settings{}.listen_socket}) {
      if (socket_of(endpoint.value) == socket_of(pullds)) return {layout, endpoint.source};
    }
    editor.runtime_unit = read_runtime(stock, *layout, environment).unit;
  } catch (const std::runtime_error& error) {
    editor.note(fmt::format("Could not check the result: {}.", error.what()));
  }
  return {layout, layout ? "" : file_naming(stock, editor.kubelet_unit, socket_of(socket))};
}

}  // namespace

void restore_stock_files(Editor& editor, const Environment& environment) {
  const std::string socket = pulld_socket(editor.node);
  for (std::string& note : editor.journal.settings_that_stay()) editor.note(std::move(note));
  std::vector<Change> changes = editor.journal.changes_to({});
  editor.journal.check_writable(changes);
  editor.write(take(changes, Reader::refresh));
  const bool watch_was_on = editor.switch_watch_off(take(changes, Reader::watch));
  // Once its files are stock, anything may restart the kubelet onto the runtime.
  if (editor.node.is_live()) {
    editor.note(await_private_pulls(editor.services, environment, socket, watch_was_on));
  }
  // pulld runs on with its settings: a kubelet that has not restarted still depends on them.
  editor.apply(changes);
}

void undo(Editor& editor, const SetupOptions& options, const Environment& environment,
          SetupReport& report) {
  const std::vector<Change> changes = editor.journal.changes_to({});
  if (options.dry_run) {
    report.changes = changes;
    report.notes = editor.journal.settings_that_stay();
    return;
  }
  const std::string socket = pulld_socket(editor.node);
  const auto [layout, dependent] = examine_stock(editor, socket, environment);
  if (layout) report.flavour = layout->flavour;
  const std::string& kubelet = editor.kubelet_unit;
  const bool is_one_unit = editor.runtime_unit == kubelet;
  const bool may_restart = options.restart_kubelet || (is_one_unit && options.restart_runtime);
  if (layout && may_restart && editor.services.is_active(kubelet) &&
      (affect_kubelet(changes) || editor.services.is_outdated(kubelet))) {
    require_startable_kubelet(editor.journal.stock(), *layout, environment);
  }

  restore_stock_files(editor, environment);
  if (!editor.runtime_unit.empty() && !is_one_unit) {
    editor.restart_if_outdated(editor.runtime_unit, options.restart_runtime);
  }
  editor.restart_if_outdated(kubelet, may_restart);
  const Health health{editor.services, environment, socket};
  for (const std::string& unit : report.restarted) {
    health.await_steady(unit);
    editor.services.mark_current(unit);
  }

  if (!dependent.empty()) {
    throw std::runtime_error(fmt::format(
        "the kubelet still uses pulld through {}, which setup did not write; remove that and "
        "restart the kubelet",
        dependent));
  }
  const bool runs_on_stock_files =
      editor.services.available() && !editor.services.is_outdated(kubelet);
  if (runs_on_stock_files && !health.kubelet_is(false)) {
    throw std::runtime_error(
        "a kubelet is still connected to pulld, through nothing that setup wrote; remove what "
        "points it at pulld, and restart it");
  }
}

}  // namespace pulld::setup
