// Any kubelet that a systemd unit called kubelet.service starts.

#include <fmt/core.h>
#include <re2/re2.h>

#include <stdexcept>

#include "edits.hpp"
#include "flavour.hpp"
#include "kubelet_program.hpp"
#include "unit_file.hpp"

namespace pulld::setup::flavours {
namespace {

using Words = std::vector<std::string>;

// The last of two flags wins. Setup's --config-dir comes first, so that it does not hide one that
// the operator adds later. Its other flags come last, as they have to beat the kubelet's.
std::string with_flags(std::string command, bool has_launcher, const Words& flags) {
  static const RE2 program{R"(^[^\s"'@]+(\s))"};
  for (const std::string& flag : flags) {
    re2::StringPiece gap;
    const bool comes_first = flag.starts_with("--config-dir=") && !has_launcher &&
                             RE2::PartialMatch(command, program, &gap);
    command.insert(comes_first ? gap.data() - command.data() : command.size(),
                   ' ' + unit_quote(flag));
  }
  return command;
}

bool matches(const Tree& node) {
  return read_service(node, "kubelet.service").has_value();
}

Layout describe(const Tree& node) {
  Layout layout;
  const auto service = read_service(node, layout.unit);
  if (!service) throw std::runtime_error("found no systemd unit " + layout.unit);
  const KubeletProgram program = find_kubelet(node, layout.unit, *service);
  layout.arguments.assign(service->command.begin() + static_cast<long>(program.word) + 1,
                          service->command.end());
  for (const std::string flag : {"--config", "--config-dir"}) {
    const std::string path = flag_value(layout.arguments, flag).value_or("");
    if (RE2::PartialMatch(path, "%[A-Za-z]")) {
      throw std::runtime_error(fmt::format("{} has {}={}, and setup cannot expand that specifier",
                                           layout.unit, flag, path));
    }
    if (path.empty() || path.starts_with('/')) continue;
    layout.arguments.push_back(fmt::format("{}={}/{}", flag, service->working_directory, path));
  }
  // A script is never run, as nothing says what it would do.
  if (!program.is_script) layout.program = program.path;
  // Without --config the kubelet has other defaults, which merging a drop-in could disturb.
  layout.takes_drop_ins = !program.is_script && (flag_value(layout.arguments, "--config") ||
                                                 flag_value(layout.arguments, "--config-dir"));

  // systemd cannot add a flag to a command, so the command is repeated, with its variables.
  layout.add_flags = [unit = layout.unit, command = service->exec_start,
                      has_launcher = program.word > 0](Plan& plan, const Words& flags) {
    plan.write(Reader::systemd, unit_drop_in(unit, "pulld-flags"),
               fmt::format("{}# Do not edit this copy of the command: it follows the unit at each "
                           "start.\n[Service]\nExecStart=\nExecStart={}\n",
                           own_header, with_flags(command, has_launcher, flags)));
  };
  return layout;
}

}  // namespace

const Flavour generic{"generic", matches, describe};

}  // namespace pulld::setup::flavours
