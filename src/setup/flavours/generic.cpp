// Any kubelet that a systemd unit called kubelet.service starts.

#include <algorithm>
#include <fstream>
#include <stdexcept>

#include "edits.hpp"
#include "flavour.hpp"
#include "pulld/base/units.hpp"
#include "unit_file.hpp"

namespace pulld::setup::flavours {
namespace {

// Drop-ins came in 1.28, behind an environment variable until 1.30. The program is searched and
// not run, as in an image it may be for another architecture.
bool takes_drop_ins(const Tree& node, const std::string& program) {
  if (!node.exists(program)) return true;  // A kubelet that is installed later is recent.
  constexpr std::string_view help_text = "directory to specify drop-ins";
  constexpr std::string_view alpha_switch = "KUBELET_CONFIG_DROPIN_DIR_ALPHA";
  constexpr std::size_t overlap = 64;
  std::ifstream file{node.on_disk(program), std::ios::binary};
  std::string window(mebibyte, '\0');
  bool known = false;
  while (file.read(&window[overlap], mebibyte - overlap).gcount() > 0) {
    if (window.find(alpha_switch) != std::string::npos) return false;
    known = known || window.find(help_text) != std::string::npos;
    std::copy(window.end() - overlap, window.end(), window.begin());
  }
  return known;
}

bool matches(const Tree& node) {
  return read_service(node, "kubelet.service").has_value();
}

Layout describe(const Tree& node) {
  Layout layout;
  const auto service = read_service(node, layout.unit);
  if (!service) throw std::runtime_error("found no systemd unit " + layout.unit);
  const auto program = std::ranges::find(service->command, "kubelet", name_of);
  if (program == service->command.end()) {
    throw std::runtime_error(layout.unit + " starts the kubelet through " + service->command[0] +
                             ", which hides its flags; wire it by hand, as the installation guide "
                             "describes");
  }
  layout.arguments.assign(program + 1, service->command.end());
  // Without --config the kubelet has other defaults, which merging a drop-in could disturb.
  layout.takes_drop_ins =
      (flag_value(layout.arguments, "--config") || flag_value(layout.arguments, "--config-dir")) &&
      takes_drop_ins(node, *program);

  // The command is repeated with its variables, so the files behind them may be rewritten freely.
  layout.add_flags = [unit = layout.unit, command = service->exec_start](
                         Plan& plan, const std::vector<std::string>& flags) {
    std::string text = std::string{own_header} + "[Service]\nExecStart=\nExecStart=" + command;
    for (const std::string& flag : flags) text += ' ' + unit_quote(flag);
    plan.write(Reader::systemd, unit_drop_in(unit, "pulld-flags"), text + '\n');
  };

  if (const auto containerd = read_service(node, layout.containerd.unit)) {
    if (name_of(containerd->command[0]) == "containerd") {
      layout.containerd.program = containerd->command[0];
    }
    for (const char* flag : {"-c", "--config"}) {
      layout.containerd.config =
          flag_value(containerd->command, flag).value_or(layout.containerd.config);
    }
  }
  return layout;
}

}  // namespace

const Flavour generic{"generic", matches, describe};

}  // namespace pulld::setup::flavours
