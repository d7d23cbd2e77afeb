#include "containerd.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "edits.hpp"
#include "pulld/runtime_config/containerd_dump.hpp"
#include "scratch_folder.hpp"
#include "unit_file.hpp"

namespace pulld::setup {
namespace {

namespace fs = std::filesystem;
using runtime_config::ContainerdFiles;
using runtime_config::Version;
using Words = std::vector<std::string>;

// One release for each way of reading the files, the likeliest for an older format first.
constexpr std::array<Version, 6> known_versions{
    {{1, 7, 16}, {1, 6, 20}, {2, 1, 0}, {2, 0, 0}, {2, 2, 2}, {2, 3, 0}}};

std::string text_of(const toml::node& value) {
  std::ostringstream text;
  text << toml::toml_formatter{value, toml::format_flags::none};
  return text.str();
}

void flatten(const toml::table& table, SettingName& name, ContainerdSettings& settings) {
  for (const auto& [key, value] : table) {
    name.emplace_back(key.str());
    if (const toml::table* inner = value.as_table()) {
      flatten(*inner, name, settings);
    } else {
      settings.values[name] = text_of(value);
    }
    name.pop_back();
  }
}

ContainerdSettings settings_of(toml::table dump, const Version& version) {
  // These two say how the settings were written down, and not what they are.
  dump.erase("imports");
  dump.erase("version");
  ContainerdSettings settings{.config = runtime_config::interpret_dump(dump, version)};
  SettingName name;
  flatten(dump, name, settings);
  return settings;
}

// containerd's warnings come before the settings.
ContainerdSettings parse_dump(const std::string& output, const Version& version) {
  re2::StringPiece first_key;
  if (!RE2::PartialMatch(output, R"((?m)^(\w+ = ))", &first_key)) {
    throw std::runtime_error("`containerd config dump` printed no settings");
  }
  return settings_of(runtime_config::parse_toml(output.substr(first_key.data() - output.data()),
                                                "the output of `containerd config dump`"),
                     version);
}

// Only the lines of `imports` change, so that containerd parses the very text that setup writes.
std::string with_imports(const std::string& text, const std::string& path, const Words& imports) {
  const toml::table table = runtime_config::parse_toml(text, path);
  const toml::node* old = table.get("imports");
  if (old == nullptr) return text;
  Words lines = split_lines(text);
  const std::size_t first = old->source().begin.line - 1;
  const std::size_t end = std::clamp<std::size_t>(old->source().end.line, first + 1, lines.size());
  for (std::size_t index = first; index < end; ++index) lines[index] = "\n";
  lines[first] = "imports = [";
  for (const std::string& import : imports) lines[first] += toml_quote(import) + ',';
  lines[first] += "]\n";
  std::string edited;
  for (const std::string& line : lines) edited += line;
  return edited;
}

std::string first_bytes(const std::string& file, std::size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(
      std::ifstream{file, std::ios::binary}.read(bytes.data(), std::ssize(bytes)).gcount());
  return bytes;
}

// Go records in a program the linker's flags, and containerd's build sets the version by one.
std::optional<Version> version_in_program(const std::string& file) {
  static const RE2 flag{R"(containerd(?:/v2)?/version\.Version=(v?\d+\.\d+\.\d+)\D)", RE2::Latin1};
  constexpr std::size_t overlap = 128;
  std::ifstream program{file, std::ios::binary};
  std::string window(mebibyte, '\0');
  while (program.read(&window[overlap], mebibyte - overlap).gcount() > 0) {
    if (std::string version; RE2::PartialMatch(window, flag, &version)) {
      return runtime_config::find_version(version);
    }
    std::copy(window.end() - overlap, window.end(), window.begin());
  }
  return std::nullopt;
}

// k3s's containerd is a link to a program that acts by the name that it is called by.
std::string path_in_image(const Tree& node, const std::string& program) {
  const std::string link = node.on_disk(parent_of(program)) + '/' + name_of(program);
  std::error_code unresolved;
  return fs::canonical(link, unresolved) == node.on_disk(program) ? link : node.on_disk(program);
}

std::optional<std::string> go_flag(const Words& arguments, const std::string& name) {
  for (const std::string& spelling : {name, name.substr(0, 1)}) {
    for (const char* dashes : {"--", "-"}) {
      if (auto value = flag_value(arguments, dashes + spelling)) return value;
    }
  }
  return std::nullopt;
}

}  // namespace

std::string dotted(const SettingName& name) {
  std::string text;
  for (const std::string& part : name) {
    if (!text.empty()) text += '.';
    text += RE2::FullMatch(part, R"([\w-]+)") ? part : toml_quote(part);
  }
  return text;
}

std::string canonical_toml(const std::string& value) {
  return text_of(*runtime_config::parse_toml("value = " + value, "a setting").get("value"));
}

std::vector<SettingName> differences(const ContainerdSettings& one,
                                     const ContainerdSettings& other) {
  std::vector<SettingName> names;
  for (const auto& [name, value] : one.values) {
    const auto found = other.values.find(name);
    if (found == other.values.end() || found->second != value) names.push_back(name);
  }
  for (const auto& [name, value] : other.values) {
    if (!one.values.contains(name)) names.push_back(name);
  }
  return names;
}

std::string list_of(const std::vector<SettingName>& names) {
  constexpr std::size_t most = 3;
  std::string text;
  for (std::size_t index = 0; index < std::min(names.size(), most); ++index) {
    text += (index > 0 ? ", " : "") + dotted(names[index]);
  }
  return names.size() > most ? fmt::format("{} and {} more", text, names.size() - most) : text;
}

Containerd::Containerd(const Tree& node, ContainerdLayout layout, const Environment& environment)
    : layout_{std::move(layout)}, run_{environment.run} {
  // k3s and RKE2 start containerd themselves.
  if (layout_.unit == ContainerdLayout{}.unit) {
    read_unit(node);
  } else {
    names_config_ = true;
  }
  if (doubt_.empty()) identify(node);
  version_is_known_ = !versions_.empty();
  if (!version_is_known_) consider_every_version(node);
}

void Containerd::read_unit(const Tree& node) {
  const auto service = read_service(node, layout_.unit);
  if (!service) return;
  const Words& command = service->command;
  // It may come after a program such as env or nice, and have its version in its name.
  const auto program = std::ranges::find_if(command, [](const std::string& word) {
    return RE2::FullMatch(word, R"(([^\s=]*/)?containerd([-_.]?v?[\d.]+)?)");
  });
  if (program == command.end()) {
    doubt_ = fmt::format("{} starts containerd through {}, which hides its configuration",
                         layout_.unit, command.front());
    return;
  }
  layout_.program = *program;
  const Words arguments{program + 1, command.end()};
  if (const auto config = go_flag(arguments, "config")) {
    layout_.config = (fs::path{"/"} / service->working_directory / *config).lexically_normal();
    names_config_ = true;
  }
  socket_flag_ = go_flag(arguments, "address").value_or("");
}

void Containerd::identify(const Tree& node) {
  const std::string program = find_program(node, layout_.program);
  const std::string start = first_bytes(node.on_disk(program), 64 * kibibyte);
  // A script that drops its arguments would start a second containerd, and an image's script would
  // run this machine's programs.
  if (start.starts_with("#!") && (!node.is_live() || start.find("$@") == std::string::npos)) {
    doubt_ = program + " is a script, which hides containerd's configuration";
    return;
  }
  if (!node.is_live() && !node.exists(program)) return;
  const std::string path = node.is_live() ? layout_.program : path_in_image(node, program);
  const CommandResult result = run_({path, "--version"});
  std::string line;
  const bool answered =
      result.status == 0 && RE2::PartialMatch(result.output, "(?m)^(containerd .*)", &line);
  auto version = answered ? runtime_config::find_version(line) : std::nullopt;
  if (version) {
    runnable_ = path;
  } else {
    version = version_in_program(node.on_disk(program));
  }
  if (version) versions_ = {*version};
}

// A version that would not start with these files is not the node's.
void Containerd::consider_every_version(const Tree& node) {
  for (const Version& version : known_versions) {
    try {
      const ContainerdFiles files{node, layout_.config, version};
      if (runtime_config::read_containerd(node, files, version).refusal.empty()) {
        versions_.push_back(version);
      }
    } catch (const std::runtime_error&) {
      continue;
    }
  }
  if (versions_.empty()) versions_ = {known_versions.back()};  // Reading them will say why.
}

ContainerdFiles Containerd::files(const Tree& node) const {
  return {node, layout_.config, versions_.front()};
}

bool Containerd::reads_as_on_disk(const Tree& node) const {
  const Tree disk = as_on_disk(node);
  const auto is_as_on_disk = [&](const std::string& path) {
    return node.read(path) == disk.read(path);
  };
  if (!is_as_on_disk(layout_.config)) return false;
  const Words paths = files(node).paths;
  return std::ranges::all_of(paths, is_as_on_disk) && paths == files(disk).paths;
}

std::string Containerd::dump(const std::string& config) const {
  Words command{runnable_};
  if (!config.empty()) command.insert(command.end(), {"--config", config});
  // The first releases of 2.0 dump an older format without the migration that the daemon does.
  const Version& version = versions_.front();
  const bool dump_migrates = version[0] < 2 || version >= Version{2, 0, 6};
  command.insert(command.end(), {"config", dump_migrates ? "dump" : "migrate"});
  CommandResult result = run_(command);
  if (result.status != 0) {
    const Words lines = split_lines(trim(result.output));
    throw std::runtime_error(
        fmt::format("containerd cannot load {}: {}", layout_.config,
                    lines.empty() ? fmt::format("it exits with {}", result.status) : lines.back()));
  }
  return std::move(result.output);
}

bool Containerd::loads_its_files(const Tree& node) const {
  if (runnable_.empty()) return false;
  try {
    return !dump(node.is_live() ? layout_.config : node.on_disk(layout_.config)).empty();
  } catch (const std::runtime_error&) {
    return false;
  }
}

std::vector<ContainerdSettings> Containerd::settings(const Tree& node) const {
  // containerd 1.6 starts without a config file, but does not dump its settings without one.
  if (runnable_.empty() || !node.is_live() || !node.exists(layout_.config) ||
      !reads_as_on_disk(node)) {
    return settings_of_copy(node);
  }
  return {parse_dump(dump(names_config_ ? layout_.config : ""), versions_.front())};
}

std::vector<ContainerdSettings> Containerd::settings_of_copy(const Tree& node) const {
  if (runnable_.empty()) {
    std::vector<ContainerdSettings> all;
    all.reserve(versions_.size());
    for (const Version& version : versions_) {
      const ContainerdFiles files{node, layout_.config, version};
      all.push_back(settings_of(runtime_config::predict_dump(node, files, version), version));
    }
    return all;
  }
  // The copy of the main file imports all the others by name, so no import leaves the folder.
  const ScratchFolder scratch;
  const Words paths = files(node).paths;
  Words copies;
  std::vector<std::pair<std::string, std::string>> originals;
  for (const std::string& path : paths) {
    copies.push_back(fmt::format("{}/{}.toml", scratch.path(), copies.size()));
    originals.emplace_back(copies.back(), path);
  }
  for (std::size_t index = 0; index < paths.size(); ++index) {
    const Words imports = index == 0 ? Words{copies.begin() + 1, copies.end()} : Words{};
    std::ofstream copy{copies[index], std::ios::binary};
    copy << with_imports(node.read(paths[index]).value_or(""), paths[index], imports);
    if (!copy.flush()) throw std::runtime_error("cannot write to " + scratch.path());
  }
  try {
    return {parse_dump(dump(copies.front()), versions_.front())};
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(absl::StrReplaceAll(error.what(), originals));
  }
}

}  // namespace pulld::setup
