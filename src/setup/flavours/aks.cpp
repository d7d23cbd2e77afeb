// AKS's Ubuntu nodes. Provisioning writes the kubelet's settings as flags to /etc/default/kubelet,
// and a config file only for some node pools.

#include "flavour.hpp"

namespace pulld::setup::flavours {
namespace {

bool matches(const Tree& node) {
  return node.is_directory("/opt/azure/containers") && generic.matches(node);
}

Layout describe(const Tree& node) {
  Layout layout = generic.describe(node);
  layout.always_pass_flags = true;
  layout.implied_flags = {{"--kubeconfig", "/var/lib/kubelet/kubeconfig"}};
  return layout;
}

}  // namespace

const Flavour aks{"aks", matches, describe};

}  // namespace pulld::setup::flavours
