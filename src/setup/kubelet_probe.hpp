#pragma once

#include <optional>
#include <string>

#include "flavour.hpp"
#include "pulld/setup/commands.hpp"

// Questions to the node's own kubelet program, which knows its rules better than setup can.
namespace pulld::setup {

// False unless it is sure, since a kubelet exits on a flag that it does not know.
bool takes_drop_ins(const Tree& node, const Layout& layout, const Environment& environment);

// These two have the kubelet print its settings without starting. They do nothing where it cannot
// be asked: in an image, behind a script, or inside k3s.

// Throws std::runtime_error if the kubelet refuses its own files, so that a restart would end it.
void require_startable_kubelet(const Tree& stock, const Layout& layout,
                               const Environment& environment);

// Throws std::runtime_error if it refuses the planned files, or if they change more than its pull
// settings. If `will_restart`, it also has to be startable. Returns a note if it gave no answer.
std::optional<std::string> prove_kubelet_settings(const Tree& stock, const Tree& planned,
                                                  const Layout& layout, bool will_restart,
                                                  const Environment& environment);

}  // namespace pulld::setup
