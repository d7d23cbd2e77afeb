// kubeadm's packages. `kubeadm join` and `kubeadm upgrade` rewrite /var/lib/kubelet/config.yaml
// and kubeadm-flags.env, and the package owns 10-kubeadm.conf, so setup writes to none of them.

#include "flavour.hpp"
#include "unit_file.hpp"

namespace pulld::setup::flavours {
namespace {

bool matches(const Tree& node) {
  const auto service = read_service(node, "kubelet.service");
  return service && service->exec_start.find("KUBELET_KUBEADM_ARGS") != std::string::npos;
}

Layout describe(const Tree& node) {
  return generic.describe(node);
}

}  // namespace

const Flavour kubeadm{"kubeadm", matches, describe};

}  // namespace pulld::setup::flavours
