#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pulld/base/tree.hpp"
#include "pulld/config/settings.hpp"
#include "pulld/setup/commands.hpp"

namespace pulld::setup {

// Who reads a file. Setup writes in this order and undo in the reverse, so that the kubelet can
// start at whatever point either is interrupted.
enum class Reader { pulld, mirrors, runtime, kubelet, systemd, crictl, watch, refresh };

// What the operator asked for. A later run keeps whatever it is not told anew.
struct Choices {
  std::string flavour;
  Mode mode = Mode::keep;
  std::optional<std::string> metrics_address;
  bool lift_download_limit = false;
  bool tune_runtime = false;
  bool fetch_in_parts = false;
  bool watch_pods = true;
  std::set<std::string> edited_keys;  // containerd's, whose tuned value the operator has changed.
};

struct PlannedFile {
  Reader reader;
  std::string text;
};

// The files that make a stock node one with pulld.
struct Plan {
  Tree node;                                 // With the files so far assumed.
  std::map<std::string, PlannedFile> files;  // By resolved path.
  std::vector<std::string> notes;

  void write(Reader reader, const std::string& path, std::string text);
};

struct Layout;

// The steps, in order. Each throws std::runtime_error if the node cannot be set up.
config::Settings plan_pulld_config(Plan& plan, const Layout& layout, const Choices& choices);
void plan_kubelet(Plan& plan, const Layout& layout, const std::string& socket,
                  const Environment& environment);
void plan_crictl(Plan& plan, const Layout& layout, const std::string& socket);
// Returns whether the node gets pulld-watch, which a standalone kubelet does not.
bool plan_watch(Plan& plan, const Layout& layout, const std::string& socket);
// Setup's files hold copies of the kubelet's command, limits and flags. This has the kubelet's unit
// bring them up to date before each start, so that they hide no later change.
void plan_refresh(Plan& plan, const Layout& layout);
std::string refresh_drop_in(const std::string& unit);

// The settings that pulld's unit gives it. Throws std::runtime_error with every problem.
config::Settings read_pulld_config(const Tree& node);
// A sentence for each of the operator's keys that has no effect, as setup's drop-in comes later.
std::vector<std::string> keys_hidden_by_setup(const Tree& node);

}  // namespace pulld::setup
