#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "plan.hpp"

namespace pulld::setup {

struct ContainerdLayout {
  std::string program = "containerd";
  std::string unit = "containerd.service";
  std::string config = "/etc/containerd/config.toml";
  std::string default_hosts_dir;  // What the generated config will say, until it is there.
  // Set if the distribution rewrites the config: where its settings are changed instead.
  std::string generated_from;
};

// How one node wires its kubelet.
struct Layout {
  std::string flavour;
  std::string unit = "kubelet.service";
  std::string program;  // Empty unless the kubelet is a program of its own, which setup may run.
  std::vector<std::string> arguments;  // The kubelet's flags.
  // What the distribution configures when it first starts the kubelet, by config key.
  std::map<std::string, std::string> defaults;
  // The flags that it gives the kubelet where setup cannot see them, or not in an image.
  std::map<std::string, std::string> implied_flags;

  bool takes_drop_ins = true;                                // If its version does.
  std::string drop_in_dir = "/etc/kubernetes/pulld.conf.d";  // For a kubelet that has none.
  // The distribution may bring flags of its own later, and only a flag beats a flag.
  bool always_pass_flags = false;
  // Plans the file that gives the kubelet these flags after all its others.
  std::function<void(Plan&, const std::vector<std::string>& flags)> add_flags;

  std::string crictl_config = "/etc/crictl.yaml";  // Empty if the distribution rewrites it.
  ContainerdLayout containerd;
};

struct Flavour {
  std::string_view name;
  bool (*matches)(const Tree& node);
  Layout (*describe)(const Tree& node);
};

namespace flavours {
extern const Flavour aks, generic, k3s, kubeadm, nodeadm, rke2;
}

// Whether there is a kubelet of any flavour.
bool has_kubelet(const Tree& node);

// An empty name detects the flavour. Throws std::runtime_error where pulld cannot run.
Layout find_layout(const Tree& node, const std::string& flavour);

}  // namespace pulld::setup
