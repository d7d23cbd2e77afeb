#include "watch_files.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <re2/re2.h>

#include "edits.hpp"
#include "flavour.hpp"
#include "unit_file.hpp"

namespace pulld::setup {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view flags_assignment = "Environment=\"PULLD_WATCH_FLAGS=";

// Empty if the kubelet does not get the flag.
std::string kubelet_flag(const Layout& layout, const std::string& flag) {
  const auto implied = layout.implied_flags.find(flag);
  return flag_value(layout.arguments, flag)
      .value_or(implied == layout.implied_flags.end() ? "" : implied->second);
}

// Empty leaves it to pulld-watch, as for a specifier such as %H, which only systemd can expand.
std::string node_name(const Layout& layout) {
  const std::string name =
      absl::AsciiStrToLower(std::string{trim(kubelet_flag(layout, "--hostname-override"))});
  return RE2::FullMatch(name, "[a-z0-9.-]+") ? name : "";
}

Words watch_flags(const Layout& layout, const std::string& socket) {
  Words flags{"--endpoint=unix://" + socket};
  if (const std::string name = node_name(layout); !name.empty()) {
    flags.push_back("--node-name=" + name);
  }
  for (const char* flag : {"--kubeconfig", "--root-dir", "--image-credential-provider-config",
                           "--image-credential-provider-bin-dir"}) {
    const std::string value = kubelet_flag(layout, flag);
    if (!value.empty()) flags.push_back(fmt::format("{}={}", flag, value));
  }
  return flags;
}

// systemd unquotes twice: when it reads the line, and when it splits the variable into words.
std::string flags_line(Words flags) {
  for (std::string& flag : flags) {
    if (RE2::FullMatch(flag, R"([\w=/.:-]+)")) continue;
    flag = '"' + absl::StrReplaceAll(flag, {{"\\", "\\\\"}, {"\"", "\\\""}, {"%", "%%"}}) + '"';
  }
  return std::string{flags_assignment} + toml_quote(absl::StrJoin(flags, " ")).substr(1) + '\n';
}

// Plugins need the kubelet's environment. HOME and the working directory also decide which Docker
// config is the node's, and pulld-watch must find no login that the kubelet would not.
std::string environment_lines(const Service& kubelet) {
  std::string lines;
  // Only with User= does systemd set HOME.
  if (kubelet.user == "root" || kubelet.user == "0") lines += "User=root\n";
  if (!kubelet.working_directory.empty()) {
    lines += "WorkingDirectory=-" + kubelet.working_directory + '\n';
  }
  for (const auto& [name, value] : kubelet.own_variables) {
    if (!RE2::FullMatch(name, R"(\w+)")) continue;
    const bool holds_flags = RE2::PartialMatch(kubelet.exec_start, R"(\s\$)" + name + R"(\b)");
    if (holds_flags) continue;
    lines += fmt::format("Environment={}\n", toml_quote(fmt::format("{}={}", name, value)));
  }
  for (const std::string& file : kubelet.environment_files) {
    lines += "EnvironmentFile=-" + file + '\n';
  }
  return lines;
}

// pulld-watch reads the environment files when the kubelet does: after the node's provisioning, and
// at each restart. It has no order with the kubelet itself, which would wait for it to stop.
std::string lifetime_lines(const std::string& kubelet_unit, const Service& kubelet) {
  std::string lines = "PartOf=" + kubelet_unit + '\n';
  for (const std::string& unit : kubelet.after) {
    if (!unit.starts_with("pulld")) lines += "After=" + unit + '\n';
  }
  return lines;
}

}  // namespace

bool plan_watch(Plan& plan, const Layout& layout, const std::string& socket) {
  if (kubelet_flag(layout, "--kubeconfig").empty()) {
    plan.notes.emplace_back(
        "The kubelet has no --kubeconfig, so pulld-watch stays off and nothing is fetched ahead.");
    return false;
  }
  const Service kubelet = read_service(plan.node, layout.unit).value_or(Service{});
  plan.write(
      Reader::watch, watch_drop_in,
      fmt::format("{}[Unit]\n{}\n[Service]\n{}{}", own_header, lifetime_lines(layout.unit, kubelet),
                  environment_lines(kubelet), flags_line(watch_flags(layout, socket))));
  // A target would wait for a unit that it wants. The kubelet does not.
  plan.write(Reader::watch, unit_drop_in(layout.unit, "pulld-watch"),
             fmt::format("{}[Unit]\nWants={}\n", own_header, watch_unit));
  return true;
}

Content without_variable_values(Content drop_in) {
  if (!drop_in) return drop_in;
  std::string shown;
  for (std::string& line : split_lines(*drop_in)) {
    if (!line.starts_with(flags_assignment)) {
      RE2::Replace(&line, R"(^Environment="?(\w*)\C*)", "Environment=\\1=[hidden]\n");
    }
    shown += line;
  }
  return shown;
}

}  // namespace pulld::setup
