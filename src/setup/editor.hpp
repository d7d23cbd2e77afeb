#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "journal.hpp"
#include "pulld/base/files.hpp"
#include "report.hpp"
#include "services.hpp"

namespace pulld::setup {

// Moves the changes of one reader out of `changes`.
std::vector<Change> take(std::vector<Change>& changes, Reader reader);

// One run's hold on a node. It writes files through the journal, keeps systemd in step with them,
// and reports both.
class Editor {
 public:
  // Null if another run holds the node.
  static std::unique_ptr<Editor> open(const SetupOptions& options, const Environment& environment,
                                      SetupReport& report);

  Editor(Tree tree, Descriptor lock, const Environment& environment, SetupReport& report);

  void write(const std::vector<Change>& changes);
  // Also has systemd read them, and marks the units that run on the old files.
  void apply(const std::vector<Change>& changes);
  // Restarts the unit if it runs on old files, or else reports that it has to be.
  void restart_if_outdated(const std::string& unit, bool allowed);

  void switch_watch_on(const std::vector<Change>& changes);
  // Returns whether it was on.
  bool switch_watch_off(const std::vector<Change>& changes);

  void note(std::optional<std::string> text);

  Tree node;
  Journal journal;
  Services services;
  std::string kubelet_unit = "kubelet.service";
  std::string runtime_unit;  // Empty if it is unknown. On k3s it is the kubelet's.

 private:
  // The kubelet's --config-dir, or "".
  std::string drop_in_folder() const;
  void mark_outdated(const std::vector<Change>& changes) const;

  Descriptor lock_;
  SetupReport& report_;
};

// What `pullctl setup` does, by its options. Each throws std::runtime_error if it fails.
void set_up(Editor& editor, const SetupOptions& options, const Environment& environment,
            SetupReport& report);
void refresh(Editor& editor, const Environment& environment, SetupReport& report);
void undo(Editor& editor, const SetupOptions& options, const Environment& environment,
          SetupReport& report);
// The part of undo that restores the files.
void restore_stock_files(Editor& editor, const Environment& environment);

}  // namespace pulld::setup
