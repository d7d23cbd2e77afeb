// Amazon Linux 2023 for EKS. At every boot nodeadm rewrites the kubelet's config.json, its flags
// in /etc/eks/kubelet/environment and containerd's config.toml, but no other drop-in than its own.

#include "flavour.hpp"
#include "unit_file.hpp"

namespace pulld::setup::flavours {
namespace {

bool matches(const Tree& node) {
  const auto service = read_service(node, "kubelet.service");
  return service && service->exec_start.find("NODEADM_KUBELET_ARGS") != std::string::npos;
}

Layout describe(const Tree& node) {
  Layout layout = generic.describe(node);
  // An image that has not booted has none of those files. nodeadm will pass --config.
  if (layout.arguments.empty()) layout.takes_drop_ins = !layout.program.empty();
  layout.defaults = {{"serializeImagePulls", "false"},
                     {"containerRuntimeEndpoint", "unix:///run/containerd/containerd.sock"}};
  layout.implied_flags = {
      {"--kubeconfig", "/var/lib/kubelet/kubeconfig"},
      {"--image-credential-provider-bin-dir", "/etc/eks/image-credential-provider"},
      {"--image-credential-provider-config", "/etc/eks/image-credential-provider/config.json"}};
  // nodeadm passes this folder only if the NodeConfig has kubelet settings.
  layout.drop_in_dir = "/etc/kubernetes/kubelet/config.json.d";
  layout.containerd.default_hosts_dir = "/etc/containerd/certs.d";
  layout.containerd.generated_from = "spec.containerd.config of the NodeConfig";
  return layout;
}

}  // namespace

const Flavour nodeadm{"nodeadm", matches, describe};

}  // namespace pulld::setup::flavours
