#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pulld/base/tree.hpp"
#include "pulld/config/settings.hpp"
#include "pulld/setup/commands.hpp"

namespace pulld::setup {

// Who reads a file. Setup writes in this order and undo in the reverse, so that the kubelet can
// start at whatever point either is interrupted.
enum class Reader { pulld, mirrors, runtime, kubelet, systemd, crictl, watch };

// What the operator asked for. A later run keeps whatever it is not told anew.
struct Choices {
  std::string flavour;
  Mode mode = Mode::keep;
  std::optional<std::string> metrics_address;
  bool lift_download_limit = false;
  bool tune_runtime = false;
  bool fetch_in_parts = false;
  bool watch_pods = true;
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
struct Runtime;

// The steps, in order. Each throws std::runtime_error if the node cannot be set up.
config::Settings plan_pulld_config(Plan& plan, const Layout& layout, const Choices& choices);
void plan_mirrors(Plan& plan, const Runtime& runtime, const config::Settings& settings);
void plan_tuning(Plan& plan, const Runtime& runtime, const Choices& choices);
void plan_hand_over(Plan& plan, const Layout& layout, const std::string& socket);
void plan_crictl(Plan& plan, const Layout& layout, const std::string& socket);
// Returns whether the node gets pulld-watch, which a standalone kubelet does not.
bool plan_watch(Plan& plan, const Layout& layout, const std::string& socket);

// The settings that pulld's unit gives it. Throws std::runtime_error with every problem.
config::Settings read_pulld_config(const Tree& node);
// A sentence for each of the operator's keys that has no effect, as setup's drop-in comes later.
std::vector<std::string> keys_hidden_by_setup(const Tree& node);

}  // namespace pulld::setup
