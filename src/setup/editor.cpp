#include "editor.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <iterator>
#include <system_error>

#include "unit_file.hpp"
#include "watch_files.hpp"
#include "watch_service.hpp"

namespace pulld::setup {

std::vector<Change> take(std::vector<Change>& changes, Reader reader) {
  const auto is_theirs = [reader](const Change& change) { return change.reader == reader; };
  std::vector<Change> taken;
  std::ranges::copy_if(changes, std::back_inserter(taken), is_theirs);
  std::erase_if(changes, is_theirs);
  return taken;
}

std::unique_ptr<Editor> Editor::open(const SetupOptions& options, const Environment& environment,
                                     SetupReport& report) {
  Tree node{options.common.root, environment.live_root};
  if (!options.dry_run) node.require_control();
  // Locking a folder that is there anyway leaves nothing behind.
  const std::string folder = node.on_disk("/etc");
  Descriptor lock{::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  if (!lock) throw std::system_error(errno, std::generic_category(), folder);
  // A kubelet that keeps failing runs the refresh every few seconds, so other runs wait for the
  // lock.
  const std::chrono::seconds patience{options.refresh ? 0 : 15};
  const auto is_locked = [&lock] { return ::flock(lock.get(), LOCK_EX | LOCK_NB) == 0; };
  if (!options.dry_run && !await(environment, patience, is_locked)) return nullptr;
  auto editor = std::make_unique<Editor>(std::move(node), std::move(lock), environment, report);
  if (!options.common.flavour.empty()) editor->journal.choices.flavour = options.common.flavour;
  return editor;
}

Editor::Editor(Tree tree, Descriptor lock, const Environment& environment, SetupReport& report)
    : node{std::move(tree)},
      journal{node},
      services{node, environment},
      lock_{std::move(lock)},
      report_{report} {}

void Editor::write(const std::vector<Change>& changes) {
  for (const Change& change : changes) {
    if (const auto copy = journal.apply(change)) {
      note(fmt::format("{} had been edited; that version is now {}.", change.path, *copy));
    }
    report_.changes.push_back(change);
  }
}

void Editor::mark_outdated(const std::vector<Change>& changes) const {
  if (affect_kubelet(changes)) services.mark_outdated(kubelet_unit);
  for (const Change& change : changes) {
    if (change.reader == Reader::runtime && !runtime_unit.empty()) {
      services.mark_outdated(runtime_unit);
    } else if (change.reader == Reader::watch) {
      services.mark_outdated(watch_unit);
    }
  }
}

void Editor::apply(const std::vector<Change>& changes) {
  // Units are marked before the change in case this run is interrupted, and after it in case one
  // restarted meanwhile.
  mark_outdated(changes);
  const std::string old_folder = drop_in_folder();
  write(changes);
  // This comes before finish() removes a --config-dir that the loaded unit needs to start.
  services.systemctl({"daemon-reload"});
  mark_outdated(changes);
  // The operator may have copied setup's flag into a command of their own.
  const std::string folder = drop_in_folder();
  const bool is_theirs = !folder.empty() && node.walk(folder).empty();
  if (is_theirs) journal.keep_folder(folder);
  journal.finish();
  if (old_folder.empty() || old_folder == folder) return;
  for (const std::string& path : node.walk(old_folder)) {
    if (path.ends_with(".conf")) note(fmt::format("The kubelet no longer reads {}.", path));
  }
}

std::string Editor::drop_in_folder() const {
  const Service kubelet = read_service(node, kubelet_unit).value_or(Service{});
  return flag_value(kubelet.command, "--config-dir").value_or("");
}

void Editor::restart_if_outdated(const std::string& unit, bool allowed) {
  if (!services.is_outdated(unit)) return;
  if (allowed) services.systemctl({"restart", unit});
  (allowed ? report_.restarted : report_.restart_needed).push_back(unit);
}

void Editor::switch_watch_on(const std::vector<Change>& changes) {
  if (!changes.empty()) apply(changes);
  // Otherwise the kubelet will start it. What it would wait for may be running this very command.
  if (services.is_active(kubelet_unit) || services.is_active(watch_unit)) {
    note(start_watch(services));
  }
}

// Its files go first, or a kubelet that restarts would start it again.
bool Editor::switch_watch_off(const std::vector<Change>& changes) {
  if (!changes.empty()) apply(changes);
  const bool was_on = !changes.empty() || services.is_active(watch_unit);
  if (was_on && has_unit(node, watch_unit)) note(stop_watch(services));
  return was_on;
}

void Editor::note(std::optional<std::string> text) {
  if (text) report_.notes.push_back(std::move(*text));
}

}  // namespace pulld::setup
