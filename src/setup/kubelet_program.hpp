#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "pulld/base/tree.hpp"
#include "unit_file.hpp"

// What a unit really starts: the kubelet itself, or a launcher, a script or a container around it.
namespace pulld::setup {

struct KubeletProgram {
  std::size_t word = 0;  // Its place in the unit's command. The kubelet's flags follow it.
  std::string path;
  bool is_script = false;
};

// Throws std::runtime_error unless the kubelet gets the flags that follow it, and can open the
// node's files and sockets.
KubeletProgram find_kubelet(const Tree& node, const std::string& unit, const Service& service);

// The file that names this text, among the unit's scripts and the files that they or the unit read.
// It is for a kubelet whose flags cannot be worked out. Empty if there is none.
std::string file_naming(const Tree& node, const std::string& unit, const std::string& text);

}  // namespace pulld::setup
