#include "kubelet_program.hpp"

#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>

#include "edits.hpp"

namespace pulld::setup {
namespace {

using Words = std::vector<std::string>;
using Texts = std::map<std::string, std::string>;  // By path, without comments.

constexpr const char* by_hand = "wire it by hand, as the setup guide describes";

bool is_file(const Tree& node, const std::string& path) {
  return path.starts_with('/') && std::filesystem::is_regular_file(node.on_disk(path));
}

bool is_script(const Tree& node, const std::string& path) {
  if (!is_file(node, path)) return false;
  std::ifstream file{node.on_disk(path)};
  return file.get() == '#' && file.get() == '!';
}

void add_files_named(const Tree& node, const std::string& text, Texts& texts);

void add_file(const Tree& node, const std::string& path, Texts& texts) {
  if (!is_file(node, path) || texts.contains(node.resolve(path))) return;
  std::string& text = texts[node.resolve(path)];
  for (const std::string& line : split_lines(node.read(path).value_or(""))) {
    if (!trim(line).starts_with('#')) text += line;
  }
  add_files_named(node, text, texts);
}

// Adds the scripts that shell text runs or sources, and the config files that it names.
void add_files_named(const Tree& node, const std::string& text, Texts& texts) {
  static const RE2 named{R"((--config(?:-dir)?[= ]+|\bsource +|(?:^|\s)\. +)?["']?(/[\w./+-]+))"};
  re2::StringPiece rest{text};
  std::string reads;
  std::string path;
  while (RE2::FindAndConsume(&rest, named, &reads, &path)) {
    if (reads.empty() && !is_script(node, path)) continue;
    add_file(node, path, texts);
    for (const std::string& drop_in : node.walk(path)) add_file(node, drop_in, texts);
  }
}

std::optional<std::size_t> find_word(const Tree& node, const Words& command) {
  for (std::size_t index = 0; index < command.size(); ++index) {
    const std::string& word = command[index];
    // Among a launcher's own arguments, the name may also be a folder or a label.
    const bool is_program = index == 0 || is_file(node, word) ||
                            (name_of(command[0]) == "env" && word.find('=') == std::string::npos);
    if (name_of(word) == "kubelet" && is_program) return index;
  }
  if (name_of(command[0]).starts_with("kubelet")) return 0;
  return std::nullopt;
}

void refuse_container(const std::string& source, const std::string& text) {
  // A script may also call one of these tools only to wait for the runtime, or to clean up.
  static const RE2 engine{
      R"((?i)(?:^|[\s/"'${])(docker|podman|nerdctl|ctr|crictl|rkt|runc|crun|machinectl)["'}]*)"
      R"((?:\s(?:[^\n;|&]|\\\n)*?)?\s(?:run|exec|start|create|shell)(?:\s|$))"};
  static const RE2 jail{R"((?:^|[\s/])(systemd-nspawn|lxc-execute|bwrap|chroot)\s)"};
  std::string name;
  if (!RE2::PartialMatch(text, engine, &name) && !RE2::PartialMatch(text, jail, &name)) return;
  throw std::runtime_error(fmt::format(
      "{} starts the kubelet in a container, with {}, where it would not find pulld's socket; {}",
      source, name, by_hand));
}

void refuse_confinement(const std::string& unit, const Service& service) {
  if (service.has_own_root) {
    throw std::runtime_error(fmt::format(
        "{} runs the kubelet in a container, with RootDirectory= or RootImage=, where it would not "
        "find pulld's socket; {}",
        unit, by_hand));
  }
  if (!service.user.empty() && service.user != "root" && service.user != "0") {
    throw std::runtime_error(
        fmt::format("{} runs the kubelet as the user {}, and only root may open pulld's socket",
                    unit, service.user));
  }
}

bool sets_flags(const std::string& script) {
  static const RE2 flag{
      "--(config|container-runtime-endpoint|image-service-endpoint|serialize-image|registry-)"};
  return RE2::PartialMatch(script, flag);
}

}  // namespace

KubeletProgram find_kubelet(const Tree& node, const std::string& unit, const Service& service) {
  Words command = service.command;
  command[0] = find_program(node, command[0]);
  const std::optional<std::size_t> word = find_word(node, command);
  const std::string launcher = absl::StrJoin(
      command.begin(), word ? command.begin() + static_cast<long>(*word) + 1 : command.end(), " ");
  Texts scripts;
  add_files_named(node, launcher, scripts);

  refuse_confinement(unit, service);
  refuse_container(unit, launcher);
  for (const auto& [path, text] : scripts) refuse_container("the script " + path, text);

  const auto hidden_by = [&unit](const std::string& what) {
    return std::runtime_error(fmt::format(
        "{} starts the kubelet through {}, which hides its flags; {}", unit, what, by_hand));
  };
  if (!word) throw hidden_by(service.command[0]);
  const std::string path = find_program(node, command[*word]);
  for (const auto& [script, text] : scripts) {
    const bool drops_flags =
        script == node.resolve(path) && !RE2::PartialMatch(text, R"(\$\{?[@*])");
    if (drops_flags || sets_flags(text)) throw hidden_by("the script " + script);
  }
  return {.word = *word, .path = path, .is_script = is_script(node, path)};
}

std::string file_naming(const Tree& node, const std::string& unit, const std::string& text) {
  const std::optional<Service> service = read_service(node, unit);
  if (!service) return "";
  const std::string command = absl::StrJoin(service->command, " ");
  Texts texts;
  add_files_named(node, command, texts);
  for (const std::string& file : service->environment_files) add_file(node, file, texts);
  for (const auto& [path, content] : texts) {
    if (content.find(text) != std::string::npos) return path;
  }
  const bool in_variables = std::ranges::any_of(service->variables, [&text](const auto& variable) {
    return variable.second.find(text) != std::string::npos;
  });
  return in_variables || command.find(text) != std::string::npos ? unit : "";
}

}  // namespace pulld::setup
