#include "flavour.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "edits.hpp"

namespace pulld::setup {
namespace {

// The most specific first.
constexpr std::array all_flavours{&flavours::k3s, &flavours::rke2,    &flavours::nodeadm,
                                  &flavours::aks, &flavours::kubeadm, &flavours::generic};

void refuse_sealed_systems(const Tree& node) {
  const Content release = node.read("/etc/os-release");
  for (const auto& line :
       split_lines(release ? *release : node.read("/usr/lib/os-release").value_or(""))) {
    std::string id{trim(line)};
    std::erase(id, '"');
    if (id == "ID=bottlerocket") {
      throw std::runtime_error(
          "pulld cannot run on Bottlerocket: its root is read-only and verified, so it takes no "
          "host service, and the kubelet's configuration is generated from its settings API");
    }
    if (id == "ID=talos") {
      throw std::runtime_error(
          "pulld cannot run on Talos: it has no systemd, its root is read-only, and its kubelet "
          "runs in a container that is configured through the machine API");
    }
  }
}

}  // namespace

std::vector<std::string> flavour_names() {
  std::vector<std::string> names;
  names.reserve(all_flavours.size());
  for (const Flavour* flavour : all_flavours) names.emplace_back(flavour->name);
  return names;
}

bool has_kubelet(const Tree& node) {
  return std::ranges::any_of(all_flavours, [&](const Flavour* one) { return one->matches(node); });
}

Layout find_layout(const Tree& node, const std::string& flavour) {
  refuse_sealed_systems(node);
  for (const Flavour* candidate : all_flavours) {
    if (flavour.empty() ? !candidate->matches(node) : candidate->name != flavour) continue;
    Layout layout = candidate->describe(node);
    layout.flavour = candidate->name;
    return layout;
  }
  if (!flavour.empty()) throw std::runtime_error("there is no flavour called " + flavour);
  throw std::runtime_error(
      "found no kubelet: there is no systemd unit kubelet, k3s, k3s-agent, rke2-server or "
      "rke2-agent");
}

}  // namespace pulld::setup
