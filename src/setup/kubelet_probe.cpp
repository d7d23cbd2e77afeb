#include "kubelet_probe.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <stdexcept>

#include "edits.hpp"
#include "pulld/base/files.hpp"
#include "pulld/config/yaml.hpp"
#include "scratch_folder.hpp"
#include "services.hpp"
#include "unit_file.hpp"

namespace pulld::setup {
namespace {

namespace yaml = config::yaml;
using Words = std::vector<std::string>;
using Settings = std::map<std::string, std::string>;  // Each top-level key, and all that is in it.

// Drop-ins came in 1.28, and needed an environment variable until this release.
constexpr int first_with_drop_ins = 30;

std::optional<int> minor_version(const Tree& node, const Layout& layout,
                                 const Environment& environment) {
  if (layout.program.empty() || !node.exists(layout.program)) return std::nullopt;
  const CommandResult result = environment.run({node.on_disk(layout.program), "--version"});
  int minor = 0;
  if (!RE2::PartialMatch(result.output, R"(Kubernetes v1\.(\d+))", &minor)) return std::nullopt;
  return minor;
}

// An empty list or map reads as an absent one, as both mean the same once defaults are applied.
std::string flatten(const yaml::Node& value) {
  std::string text = value.kind == yaml::Node::Kind::scalar ? value.text : "";
  for (const yaml::Node& item : value.items) text += '[' + flatten(item) + ']';
  for (const yaml::Entry& entry : value.entries) {
    text += '{' + entry.key + ':' + flatten(entry.value) + '}';
  }
  return text;
}

// Kubelet 1.34 logs its settings as an object, and later ones as the text of a file.
std::optional<Settings> logged_settings(const std::string& line) {
  const yaml::Parsed parsed = yaml::parse(line, "");
  if (parsed.documents.empty()) return std::nullopt;
  const yaml::Node& record = parsed.documents[0];
  if (!record.text_of("msg").ends_with("KubeletConfiguration")) return std::nullopt;
  const yaml::Parsed file = yaml::parse(record.text_of("config"), "");
  const yaml::Node* logged =
      file.documents.empty() ? record.find("configuration") : &file.documents[0];
  if (logged == nullptr) return std::nullopt;
  Settings settings;
  for (const yaml::Entry& entry : logged->entries) settings[entry.key] = flatten(entry.value);
  return settings;
}

struct Answer {
  std::optional<Settings> settings;
  std::string complaint;
};

class Probe {
 public:
  Probe(std::string program, const Environment& environment)
      : program_{std::move(program)}, environment_{environment} {}

  Answer ask(const Tree& node, const Words& arguments) {
    Words command{program_};
    for (std::string argument : arguments) {
      // Any name will do for a specifier such as %H.
      RE2::GlobalReplace(&argument, "%[A-Za-z]", "x");
      command.push_back(std::move(argument));
    }
    const std::string folder = flag_value(arguments, "--config-dir").value_or("");
    if (!folder.empty()) command.push_back("--config-dir=" + copy_drop_ins(node, folder));
    // The kubelet checks and logs its settings, and then exits since it has no lock file. Should a
    // release go further, it has neither the node's folders, nor its cluster, nor a runtime.
    command.insert(
        command.end(),
        {"--v=5", "--logging-format=json", "--lock-file=", "--exit-on-lock-contention",
         "--cert-dir=" + scratch_.path(), "--root-dir=" + scratch_.path(), "--kubeconfig=",
         "--bootstrap-kubeconfig=", "--container-runtime-endpoint=unix:///dev/null"});
    const CommandResult result = environment_.run(command);
    for (const std::string& line : split_lines(result.output)) {
      if (line.find("KubeletConfiguration") == std::string::npos) continue;
      if (auto settings = logged_settings(line)) return {std::move(settings)};
    }
    return {.complaint = result.output.empty() ? "" : last_complaint(result.output)};
  }

 private:
  std::string copy_drop_ins(const Tree& node, const std::string& folder) {
    std::string copy = fmt::format("{}/drop-ins-{}", scratch_.path(), ++copies_);
    std::filesystem::create_directory(copy);
    int place = 0;
    for (const std::string& path : node.walk(folder)) {
      if (!path.ends_with(".conf")) continue;
      write_file_atomically(fmt::format("{}/{:06}-{}", copy, ++place, name_of(path)),
                            node.read(path).value_or(""), 0600);
    }
    return copy;
  }

  std::string program_;
  const Environment& environment_;
  ScratchFolder scratch_;
  int copies_ = 0;
};

// Only the names are given, as a value can be a secret.
Words unmeant_changes(Settings before, Settings after) {
  static const std::set<std::string> meant{"imageserviceendpoint", "serializeimagepulls",
                                           "maxparallelimagepulls", "registrypullqps"};
  std::set<std::string> keys;
  for (const Settings* settings : {&before, &after}) {
    for (const auto& [key, value] : *settings) keys.insert(key);
  }
  Words changed;
  for (std::string key : keys) {
    if (before[key] == after[key] || meant.contains(absl::AsciiStrToLower(key))) continue;
    key[0] = absl::ascii_tolower(key[0]);  // As in the config file.
    changed.push_back(std::move(key));
  }
  return changed;
}

bool can_be_asked(const Tree& node, const Layout& layout, const Environment& environment) {
  return node.is_live() && minor_version(node, layout, environment);
}

// Throws, unless the fault is the question's: the kubelet takes no vmodule beside the JSON log, and
// one that does not answer even without the node's flags cannot be asked in this way.
void blame_files(Probe& probe, const Tree& node, const Answer& answer) {
  if (answer.complaint.find("vmodule") != std::string::npos || !probe.ask(node, {}).settings)
    return;
  throw std::runtime_error("the kubelet would not start again, with or without pulld: " +
                           answer.complaint);
}

}  // namespace

bool takes_drop_ins(const Tree& node, const Layout& layout, const Environment& environment) {
  if (!layout.takes_drop_ins) return false;
  // k3s has no such program, and a kubelet that is installed later is recent.
  if (layout.program.empty() || !node.exists(layout.program)) return true;
  return minor_version(node, layout, environment) >= first_with_drop_ins;
}

void require_startable_kubelet(const Tree& stock, const Layout& layout,
                               const Environment& environment) {
  if (!can_be_asked(stock, layout, environment)) return;
  Probe probe{stock.on_disk(layout.program), environment};
  const Answer answer = probe.ask(stock, layout.arguments);
  if (!answer.settings) blame_files(probe, stock, answer);
}

std::optional<std::string> prove_kubelet_settings(const Tree& stock, const Tree& planned,
                                                  const Layout& layout, bool will_restart,
                                                  const Environment& environment) {
  if (!can_be_asked(stock, layout, environment)) return std::nullopt;
  Probe probe{stock.on_disk(layout.program), environment};
  const Answer before = probe.ask(stock, layout.arguments);
  if (!before.settings) {
    if (will_restart) blame_files(probe, stock, before);
    if (before.complaint.empty()) return std::nullopt;
    return "The kubelet could not be asked for its settings: " + before.complaint;
  }
  const Words arguments = find_layout(planned, layout.flavour).arguments;
  const Answer after = probe.ask(planned, arguments);
  if (!after.settings) {
    throw std::runtime_error("the kubelet would not start with setup's files: " + after.complaint);
  }
  Words changed = unmeant_changes(*before.settings, *after.settings);
  // The operator may have put drop-ins of their own into the folder that setup gave the kubelet.
  const auto folder = flag_value(arguments, "--config-dir");
  if (!changed.empty() && folder && !stock.walk(*folder).empty()) {
    const Answer with_theirs = probe.ask(stock, arguments);
    const Words ours =
        unmeant_changes(with_theirs.settings.value_or(*before.settings), *after.settings);
    std::erase_if(changed,
                  [&ours](const std::string& key) { return std::ranges::count(ours, key) == 0; });
  }
  if (!changed.empty()) {
    throw std::runtime_error(fmt::format("setup's files would also change the kubelet's {}",
                                         absl::StrJoin(changed, ", ")));
  }
  return std::nullopt;
}

}  // namespace pulld::setup
