#pragma once

#include <string>

#include "flavour.hpp"
#include "pulld/setup/commands.hpp"

// Questions to the node's own kubelet program, which knows its rules better than setup can.
namespace pulld::setup {

// False unless it is sure, since a kubelet exits on a flag that it does not know.
bool takes_drop_ins(const Tree& node, const Layout& layout, const Environment& environment);

// Has the kubelet print its settings for the stock and the planned files, without starting. Throws
// std::runtime_error if it refuses the planned files, or if they change more than its pull
// settings. If `will_restart`, it also throws if the kubelet refuses the stock files. It does
// nothing where the kubelet cannot be asked: in an image, behind a script, or inside k3s.
void prove_kubelet_settings(const Tree& stock, const Tree& planned, const std::string& flavour,
                            bool will_restart, const Environment& environment);

}  // namespace pulld::setup
