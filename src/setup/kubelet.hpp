#pragma once

#include <optional>
#include <string>

#include "flavour.hpp"

namespace pulld::setup {

template <class Value>
struct KubeletSetting {
  Value value{};
  std::string source = "its defaults";  // Or a file, or "the flag --name".
  bool from_flag = false;
};

// The pull settings that a kubelet would start with, by its own rules of precedence.
struct KubeletSettings {
  KubeletSetting<std::string> runtime_endpoint;  // Empty if nothing names it.
  KubeletSetting<std::string> image_endpoint;
  KubeletSetting<bool> serialize;
  KubeletSetting<std::optional<long>> max_parallel;
  KubeletSetting<long> qps;
  KubeletSetting<long> burst;
  scheduler::DiskReserve reserve;  // The highest of its thresholds, wherever that is set.
};

// A config file that is missing counts as empty, as on a node that has yet to join. Throws
// std::runtime_error on one that the kubelet would refuse.
KubeletSettings read_kubelet(const Tree& node, const Layout& layout);

// The path in "unix:///path" or "/path", with /var/run spelt /run.
std::string socket_of(const std::string& endpoint);

}  // namespace pulld::setup
