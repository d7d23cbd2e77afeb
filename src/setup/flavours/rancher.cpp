// k3s and RKE2, which start the kubelet and containerd themselves and rewrite the configuration of
// both each time. The kubelet gets flags through `kubelet-arg` and, from 1.32, drop-ins.

#include <fmt/core.h>

#include <stdexcept>

#include "edits.hpp"
#include "flavour.hpp"
#include "pulld/config/yaml.hpp"
#include "unit_file.hpp"

namespace pulld::setup::flavours {
namespace {

namespace yaml = config::yaml;
using Words = std::vector<std::string>;
using Options = std::map<std::string, Words>;

// RKE2 installs the units of both roles, so an enabled one counts first.
std::optional<std::string> find_unit(const Tree& node, const Words& units) {
  std::optional<std::string> found;
  for (const std::string& unit : units) {
    if (!read_service(node, unit)) continue;
    if (node.exists("/etc/systemd/system/multi-user.target.wants/" + unit)) return unit;
    if (!found) found = unit;
  }
  return found;
}

// A later file replaces a key, or appends to it by ending it with a plus.
void merge_options(const Tree& node, const std::string& file, Options& options) {
  const yaml::Parsed parsed = yaml::parse(node.read(file).value_or(""), file);
  if (!parsed.problems.empty()) throw std::runtime_error(config::describe(parsed.problems[0]));
  if (parsed.documents.empty()) return;
  for (const yaml::Entry& entry : parsed.documents[0].entries) {
    const bool appends = entry.key.ends_with('+');
    Words& values = options[entry.key.substr(0, entry.key.size() - (appends ? 1 : 0))];
    if (!appends) values.clear();
    if (entry.value.kind == yaml::Node::Kind::scalar) values.push_back(entry.value.text);
    for (const yaml::Node& item : entry.value.items) values.push_back(item.text);
  }
}

// The files' options as flags, before those of the command line, as k3s itself reads them.
Words read_arguments(const Tree& node, const std::string& file, const Words& command) {
  Options options;
  merge_options(node, file, options);
  for (const std::string& drop_in : node.list(file + ".d")) {
    if (drop_in.ends_with(".yaml") || drop_in.ends_with(".yml")) {
      merge_options(node, drop_in, options);
    }
  }
  Words arguments;
  for (const auto& [name, values] : options) {
    for (const auto& value : values) arguments.push_back(fmt::format("--{}={}", name, value));
  }
  arguments.insert(arguments.end(), command.begin(), command.end());
  return arguments;
}

std::string first_of(std::initializer_list<std::optional<std::string>> choices) {
  for (const auto& choice : choices) {
    if (choice && !choice->empty()) return *choice;
  }
  return "";
}

// There is no node name among them: --with-node-id changes it, and the client certificate has it.
std::map<std::string, std::string> implied_flags(const Tree& node, const Words& arguments,
                                                 const std::string& data) {
  std::map<std::string, std::string> flags{{"--kubeconfig", data + "/agent/kubelet.kubeconfig"}};
  const std::string bin_dir = "--image-credential-provider-bin-dir";
  const std::string config = "--image-credential-provider-config";
  const std::string usual = "/var/lib/rancher/credentialprovider";
  const std::string folder = flag_value(arguments, bin_dir).value_or(usual + "/bin");
  const std::string file = flag_value(arguments, config).value_or(usual + "/config.yaml");
  // The kubelet gets these only if both are there.
  if (node.is_directory(folder) && node.exists(file)) {
    flags.insert({{bin_dir, folder}, {config, file}});
  }
  return flags;
}

Layout describe(const Tree& node, const std::string& product, const Words& units) {
  const auto unit = find_unit(node, units);
  auto service = unit ? read_service(node, *unit) : std::nullopt;
  if (!unit || !service) throw std::runtime_error("found no systemd unit of " + product);
  const std::string prefix = product == "k3s" ? "K3S_" : "RKE2_";
  const std::string file = first_of(
      {service->variables[prefix + "CONFIG_FILE"], flag_value(service->command, "--config"),
       flag_value(service->command, "-c"), "/etc/rancher/" + product + "/config.yaml"});
  const Words arguments = read_arguments(node, file, service->command);
  const std::string data =
      first_of({flag_value(arguments, "--data-dir"), flag_value(arguments, "-d"),
                service->variables[prefix + "DATA_DIR"], "/var/lib/rancher/" + product});
  const auto own_runtime = flag_value(arguments, "--container-runtime-endpoint");

  Layout layout{.unit = *unit, .drop_in_dir = data + "/agent/etc/kubelet.conf.d"};
  for (const std::string& flag : flag_values(arguments, "--kubelet-arg")) {
    layout.arguments.push_back(flag.starts_with("--") ? flag : "--" + flag);
  }
  // A --config-dir in kubelet-arg is only copied into this one.
  layout.takes_drop_ins = node.is_directory(layout.drop_in_dir);
  layout.arguments.push_back("--config-dir=" + layout.drop_in_dir);
  layout.defaults = {
      {"serializeImagePulls", "false"},
      {"containerRuntimeEndpoint", own_runtime.value_or("/run/k3s/containerd/containerd.sock")},
      {"imageServiceEndpoint", flag_value(arguments, "--image-service-endpoint").value_or("")}};
  layout.implied_flags = implied_flags(node, arguments, data);
  layout.always_pass_flags = true;
  layout.add_flags = [file](Plan& plan, const Words& flags) {
    std::string text = std::string{own_header} + "kubelet-arg+:\n";
    for (const std::string& flag : flags) text += "  - " + yaml::quote(flag.substr(2)) + '\n';
    plan.write(Reader::kubelet, file + ".d/zz-pulld.yaml", text);
  };
  layout.crictl_config.clear();
  if (!own_runtime) {
    layout.containerd = {
        .program = data + (product == "k3s" ? "/data/current/bin/containerd" : "/bin/containerd"),
        .unit = *unit,
        .config = data + "/agent/etc/containerd/config.toml",
        .default_hosts_dir = data + "/agent/etc/containerd/certs.d",
        .generated_from = "a config template in " + data + "/agent/etc/containerd"};
  }
  return layout;
}

Words k3s_units() {
  return {"k3s.service", "k3s-agent.service"};
}

Words rke2_units() {
  return {"rke2-server.service", "rke2-agent.service"};
}

}  // namespace

const Flavour k3s{"k3s", [](const Tree& node) { return find_unit(node, k3s_units()).has_value(); },
                  [](const Tree& node) { return describe(node, "k3s", k3s_units()); }};

const Flavour rke2{"rke2",
                   [](const Tree& node) { return find_unit(node, rke2_units()).has_value(); },
                   [](const Tree& node) { return describe(node, "rke2", rke2_units()); }};

}  // namespace pulld::setup::flavours
