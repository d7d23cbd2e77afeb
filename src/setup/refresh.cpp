// `pullctl setup --refresh`, which the kubelet's unit runs before each start. systemd reads the
// unit's command only afterwards, so the kubelet starts with what this run writes.

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "editor.hpp"
#include "flavour.hpp"
#include "kubelet_probe.hpp"
#include "mirrors.hpp"
#include "pulld_service.hpp"
#include "unit_file.hpp"
#include "watch_service.hpp"

namespace pulld::setup {
namespace {

// The runtime's config and crictl's do not depend on the kubelet's, and stay as they are.
std::vector<Change> changes_for(const Journal& journal, const Plan& plan,
                                const std::vector<Reader>& readers) {
  std::vector<Change> changes = journal.changes_to(plan.files);
  std::erase_if(changes, [&readers](const Change& change) {
    return std::ranges::count(readers, change.reader) == 0;
  });
  journal.check_writable(changes);
  return changes;
}

void bring_up_to_date(Editor& editor, const Environment& environment, SetupReport& report) {
  const Choices& choices = editor.journal.choices;
  const Tree stock = editor.journal.stock();
  const Layout layout = find_layout(stock, choices.flavour);
  editor.kubelet_unit = layout.unit;
  Plan plan{.node = stock};
  std::vector<Reader> readers{Reader::kubelet, Reader::systemd, Reader::watch};
  config::Settings settings;
  const bool plans_pulld = try_pulld_config(stock).has_value();
  if (plans_pulld) {
    settings = plan_pulld_config(plan, layout, choices);
    readers.push_back(Reader::pulld);
  } else {
    // pulld runs on its last good settings, which stay as they are.
    settings.listen_socket = listen_stream(stock, "pulld.socket").value_or(settings.listen_socket);
  }
  plan_kubelet(plan, layout, settings.listen_socket, environment);
  const bool watches = choices.watch_pods && plan_watch(plan, layout, settings.listen_socket);

  std::vector<Change> changes = changes_for(editor.journal, plan, readers);
  if (changes.empty()) return;
  if (affect_kubelet(changes)) {
    prove_kubelet_settings(stock, plan.node, layout, false, environment);
  }
  report.notes = plan.notes;
  if (plans_pulld) start_pulld(editor, take(changes, Reader::pulld), settings, environment);
  const bool watch_changes = std::ranges::count(changes, Reader::watch, &Change::reader) > 0;
  editor.apply(changes);
  // pulld-watch may itself wait for a unit that waits for the kubelet.
  if (watch_changes) editor.note(queue_watch_job(editor.services, watches ? "restart" : "stop"));
}

// The refresh stays, so the kubelet returns to pulld at the first start at which it can.
void release_kubelet(Editor& editor, const Environment& environment) {
  std::vector<Change> changes = changes_for(editor.journal, Plan{.node = editor.node},
                                            {Reader::kubelet, Reader::systemd, Reader::watch});
  if (changes.empty()) return;
  const bool watch_was_on = editor.switch_watch_off(take(changes, Reader::watch));
  editor.note(
      await_private_pulls(editor.services, environment, pulld_socket(editor.node), watch_was_on));
  editor.apply(changes);
}

// containerd reads these files at each pull. A failure here is no reason to leave pulld.
void follow_default_hosts(Editor& editor, const Environment& environment) {
  try {
    std::vector<Change> changes = outdated_hosts_files(editor.journal, environment);
    std::erase_if(changes,
                  [&](const Change& change) { return editor.journal.was_edited(change.path); });
    if (changes.empty()) return;
    editor.journal.check_writable(changes);
    editor.write(changes);
    editor.journal.finish();
  } catch (const std::runtime_error& error) {
    editor.note(fmt::format("The mirrors stay as they are: {}.", error.what()));
  }
}

}  // namespace

void refresh(Editor& editor, const Environment& environment, SetupReport& report) {
  // systemd may still hold the unit from before an undo.
  if (!editor.journal.has_file_for(Reader::refresh)) return;
  try {
    bring_up_to_date(editor, environment, report);
  } catch (const std::runtime_error& error) {
    // Old copies would hide the operator's change, which is worse than having no pulld.
    release_kubelet(editor, environment);
    throw std::runtime_error(fmt::format("the kubelet starts without pulld: {}", error.what()));
  }
  follow_default_hosts(editor, environment);
}

}  // namespace pulld::setup
