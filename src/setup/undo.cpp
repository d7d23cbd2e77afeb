// `pullctl setup --undo`. A way back must not depend on the node being in order, so what cannot be
// read is only noted. But it fails while the kubelet would still use pulld, as removing the package
// would then leave the kubelet on a dead socket.

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "editor.hpp"
#include "health.hpp"
#include "kubelet.hpp"
#include "kubelet_program.hpp"
#include "pulld_service.hpp"
#include "runtime.hpp"
#include "watch_service.hpp"

namespace pulld::setup {
namespace {

// Tells the editor the node's units, and returns what points the stock kubelet at pulld, or "".
std::string examine_stock(Editor& editor, const std::string& socket, const Environment& environment,
                          SetupReport& report) {
  const Tree stock = editor.journal.stock();
  std::optional<Layout> layout;
  try {
    if (!has_kubelet(stock)) return "";
    layout = find_layout(stock, editor.journal.choices.flavour);
    report.flavour = layout->flavour;
    editor.kubelet_unit = layout->unit;
    const auto endpoint = read_kubelet(stock, *layout).image_endpoint;
    for (const std::string& pullds : {socket, config::Settings{}.listen_socket}) {
      if (socket_of(endpoint.value) == socket_of(pullds)) return endpoint.source;
    }
    editor.runtime_unit = read_runtime(stock, *layout, environment).unit;
    return "";
  } catch (const std::runtime_error& error) {
    editor.note(fmt::format("Could not check the result: {}.", error.what()));
  }
  return layout ? "" : file_naming(stock, editor.kubelet_unit, socket_of(socket));
}

}  // namespace

void undo(Editor& editor, const SetupOptions& options, const Environment& environment,
          SetupReport& report) {
  std::vector<Change> changes = editor.journal.changes_to({});
  if (options.dry_run) {
    report.changes = changes;
    return;
  }
  editor.journal.check_writable(changes);
  const std::string socket =
      try_pulld_config(editor.node).value_or(config::Settings{}).listen_socket;
  const std::string dependent = examine_stock(editor, socket, environment, report);

  editor.write(take(changes, Reader::refresh));
  const bool watch_was_on = editor.switch_watch_off(take(changes, Reader::watch));
  // Once its files are stock, anything may restart the kubelet onto the runtime.
  if (editor.node.is_live()) {
    editor.note(await_private_pulls(editor.services, environment, socket, watch_was_on));
  }
  // pulld runs on with its settings: a kubelet that has not restarted still depends on them.
  editor.apply(changes);
  const bool is_one_unit = editor.runtime_unit == editor.kubelet_unit;
  if (!editor.runtime_unit.empty() && !is_one_unit) {
    editor.restart_if_outdated(editor.runtime_unit, options.restart_runtime);
  }
  editor.restart_if_outdated(editor.kubelet_unit,
                             options.restart_kubelet || (is_one_unit && options.restart_runtime));

  if (!dependent.empty()) {
    throw std::runtime_error(fmt::format(
        "the kubelet still uses pulld through {}, which setup did not write; remove that and "
        "restart the kubelet",
        dependent));
  }
  const bool runs_on_stock_files =
      editor.services.available() && !editor.services.is_outdated(editor.kubelet_unit);
  if (runs_on_stock_files && !Health{editor.services, environment, socket}.kubelet_is(false)) {
    throw std::runtime_error(
        "a kubelet is still connected to pulld, through nothing that setup wrote; remove what "
        "points it at pulld, and restart it");
  }
}

}  // namespace pulld::setup
