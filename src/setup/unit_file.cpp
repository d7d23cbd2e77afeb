#include "unit_file.hpp"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fnmatch.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <map>

#include "edits.hpp"

namespace pulld::setup {
namespace {

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

// Earlier ones hide later ones.
constexpr std::array<std::string_view, 5> unit_folders{
    "/etc/systemd/system/", "/run/systemd/system/", "/usr/local/lib/systemd/system/",
    "/usr/lib/systemd/system/", "/lib/systemd/system/"};

struct Assignment {
  std::string key;
  std::string value;
};

bool has_open_quote(std::string_view assignment) {
  const std::string_view value = trim(assignment.substr(assignment.find('=') + 1));
  if (!value.starts_with('"') && !value.starts_with('\'')) return false;
  for (std::size_t index = 1; index < value.size(); ++index) {
    if (value[index] == value[0]) return false;
    if (value[index] == '\\') ++index;
  }
  return true;
}

enum class Syntax { unit, environment };

// Comments go, and a backslash continues a line. In an environment file an open quote does too.
std::vector<Assignment> assignments(std::string_view text, Syntax syntax) {
  std::vector<Assignment> found;
  std::string joined;
  const Words lines = split_lines(std::string{text} + "\n\n");
  for (const std::string& whole_line : lines) {
    const std::string_view line = trim(whole_line);
    if (line.starts_with('#') || line.starts_with(';')) continue;
    // A unit file has a space where a line goes on. An environment file has only what is written.
    const bool keeps_indent = syntax == Syntax::environment && !joined.empty() && !line.empty();
    if (keeps_indent) joined.append(whole_line.data(), line.data());
    joined += line;
    if (joined.ends_with('\\')) {
      joined.pop_back();
      if (syntax == Syntax::unit) joined += ' ';
      continue;
    }
    if (syntax == Syntax::environment && has_open_quote(joined) && &whole_line != &lines.back()) {
      joined += ' ';
      continue;
    }
    if (const std::size_t equals = joined.find('='); equals != std::string::npos) {
      const std::string_view both = joined;
      found.push_back(
          {std::string{trim(both.substr(0, equals))}, std::string{trim(both.substr(equals + 1))}});
    }
    joined.clear();
  }
  return found;
}

Words split_words(std::string_view text) {
  Words words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const char c = text[index];
    if (quote == 0 && (c == ' ' || c == '\t')) {
      in_word = false;
      continue;
    }
    if (!in_word) words.emplace_back();
    in_word = true;
    if (c == '\\' && index + 1 < text.size()) {
      words.back() += text[++index];
    } else if (c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    } else {
      words.back() += c;
    }
  }
  return words;
}

// These mean the same on every machine. "%%" stays, as it is no specifier.
std::string with_specifiers(const std::string& text, const std::string& unit) {
  const std::string name = unit.substr(0, unit.rfind('.'));
  return absl::StrReplaceAll(text, {{"%%", "%%"},
                                    {"%n", unit},
                                    {"%N", name},
                                    {"%p", name},
                                    {"%E", "/etc"},
                                    {"%S", "/var/lib"},
                                    {"%C", "/var/cache"},
                                    {"%L", "/var/log"},
                                    {"%t", "/run"},
                                    {"%h", "/root"},
                                    {"%u", "root"}});
}

Words files_matching(const Tree& node, const std::string& pattern) {
  if (pattern.find_first_of("*?[") == std::string::npos) return {pattern};
  Words files = node.list(parent_of(pattern));
  std::erase_if(files, [&pattern](const std::string& path) {
    return ::fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME | FNM_PERIOD) != 0;
  });
  return files;
}

void read_environment_file(const Tree& node, const std::string& path, Variables& variables) {
  for (auto& [name, value] : assignments(node.read(path).value_or(""), Syntax::environment)) {
    if (value.starts_with('"') || value.starts_with('\'')) value = split_words(value).front();
    variables[name] = value;
  }
}

std::string substitute(std::string_view word, Variables& variables) {
  std::string result;
  while (!word.empty()) {
    const std::size_t close = word.find('}');
    if (word.starts_with("${") && close != std::string_view::npos) {
      result += variables[std::string{word.substr(2, close - 2)}];
      word.remove_prefix(close + 1);
    } else {
      result += word.front();
      word.remove_prefix(word.starts_with("$$") || word.starts_with("%%") ? 2 : 1);
    }
  }
  return result;
}

// "$NAME" alone becomes any number of words; "${NAME}" stays within its word.
Words expand(const std::string& exec_start, Variables variables) {
  Words command;
  for (const std::string& word : split_words(exec_start)) {
    if (word.size() > 1 && word[0] == '$' && word[1] != '{' && word[1] != '$') {
      const Words words = split_words(variables[word.substr(1)]);
      command.insert(command.end(), words.begin(), words.end());
    } else {
      command.push_back(substitute(word, variables));
    }
  }
  if (!command.empty()) command[0].erase(0, command[0].find_first_not_of("-@:+!"));
  return command;
}

// The unit's file, then its drop-ins in the order they apply. Empty if there is no such unit.
Words unit_files(const Tree& node, const std::string& unit) {
  Words files;
  std::map<std::string, std::string> drop_ins;
  for (const std::string_view folder : unit_folders) {
    const std::string path = std::string{folder} + unit;
    if (files.empty() && node.exists(path)) files.push_back(path);
    for (const std::string& drop_in : node.list(path + ".d")) {
      if (drop_in.ends_with(".conf")) drop_ins.emplace(name_of(drop_in), drop_in);
    }
  }
  if (files.empty()) return {};
  for (const auto& [name, path] : drop_ins) files.push_back(path);
  return files;
}

}  // namespace

std::string find_program(const Tree& node, const std::string& program) {
  if (program.starts_with('/')) return program;
  for (const auto& folder : absl::StrSplit(systemd_path, ':')) {
    std::string path = std::string{folder} + '/' + program;
    if (node.exists(path)) return path;
  }
  return "/usr/bin/" + program;
}

std::optional<Service> read_service(const Tree& node, const std::string& unit) {
  Service service;
  Variables& variables = service.variables;
  Words& environment_files = service.environment_files;
  for (const std::string& file : unit_files(node, unit)) {
    for (const auto& [key, value] : assignments(node.read(file).value_or(""), Syntax::unit)) {
      if (key == "ExecStart") {
        service.exec_start = value;
      } else if (key == "After") {
        for (std::string& other : split_words(value)) service.after.push_back(std::move(other));
      } else if (key == "Wants") {
        for (std::string& other : split_words(value)) service.wants.push_back(std::move(other));
      } else if (key == "User") {
        service.user = value;
      } else if (key == "WorkingDirectory") {
        service.working_directory =
            with_specifiers(value.substr(value.starts_with('-') ? 1 : 0), unit);
      } else if (key == "RootDirectory" || key == "RootImage") {
        service.has_own_root = !value.empty() && value != "/";
      } else if (key == "PrivateTmp") {
        service.has_private_tmp =
            value != "no" && value != "false" && value != "off" && value != "0";
      } else if (key == "EnvironmentFile" && value.empty()) {
        environment_files.clear();
      } else if (key == "EnvironmentFile") {
        environment_files.push_back(
            with_specifiers(value.substr(value.starts_with('-') ? 1 : 0), unit));
      } else if (key == "Environment") {
        if (value.empty()) variables.clear();
        for (const std::string& word : split_words(with_specifiers(value, unit))) {
          variables[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
        }
      }
    }
  }
  service.own_variables = variables;
  // Files beat Environment=, wherever either is written.
  for (const std::string& pattern : environment_files) {
    for (const std::string& file : files_matching(node, pattern)) {
      read_environment_file(node, file, variables);
    }
  }
  service.command = expand(with_specifiers(service.exec_start, unit), variables);
  if (service.command.empty()) return std::nullopt;
  return service;
}

bool has_unit(const Tree& node, const std::string& unit) {
  return !unit_files(node, unit).empty();
}

std::optional<std::string> listen_stream(const Tree& node, const std::string& unit) {
  std::optional<std::string> path;
  for (const std::string& file : unit_files(node, unit)) {
    for (const auto& [key, value] : assignments(node.read(file).value_or(""), Syntax::unit)) {
      if (key == "ListenStream" && !value.empty()) path = value;
    }
  }
  return path;
}

std::string unit_drop_in(const std::string& unit, const std::string& name) {
  // It has to follow even `systemctl edit`'s override.conf.
  return "/etc/systemd/system/" + unit + ".d/zz-" + name + ".conf";
}

std::string unit_quote(std::string_view word) {
  if (RE2::FullMatch(word, R"([\w=/.:-]+)")) return std::string{word};
  std::string quoted;
  for (const char c : toml_quote(word)) quoted.append(c == '$' || c == '%' ? 2 : 1, c);
  return quoted;
}

Words flag_values(const Words& arguments, std::string_view flag, FlagKind kind) {
  Words values;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const std::size_t equals = arguments[index].find('=');
    std::string name = arguments[index].substr(0, equals);
    std::ranges::replace(name, '_', '-');  // As Kubernetes' programs do.
    if (name != flag) continue;
    if (equals != std::string::npos) {
      values.push_back(arguments[index].substr(equals + 1));
    } else if (kind == FlagKind::is_switch) {
      values.emplace_back("true");
    } else if (index + 1 < arguments.size()) {
      values.push_back(arguments[++index]);
    }
  }
  return values;
}

std::optional<std::string> flag_value(const Words& arguments, std::string_view flag,
                                      FlagKind kind) {
  const Words values = flag_values(arguments, flag, kind);
  if (values.empty()) return std::nullopt;
  return values.back();
}

}  // namespace pulld::setup
