#include "unit/setup/fixture.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <sstream>
#include <stdexcept>

#include "pulld/config/load.hpp"
#include "pulld/config/yaml.hpp"
#include "pulld/runtime_config/containerd_dump.hpp"
#include "support/catch.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;

// FakeNode::run answers for it.
const std::string kubelet_program = "\177ELF";

Files kubeadm_files() {
  return {{"/usr/bin/kubelet", kubelet_program},
          {"/usr/lib/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet\n"},
          {"/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf", R"([Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
)"},
          {"/var/lib/kubelet/config.yaml", kubelet_yaml("cgroupDriver: systemd\n")},
          {"/var/lib/kubelet/kubeadm-flags.env",
           "KUBELET_KUBEADM_ARGS=\"--node-ip=192.0.2.7 "
           "--container-runtime-endpoint=unix:///var/run/containerd/containerd.sock\"\n"},
          {"/etc/default/kubelet", "KUBELET_EXTRA_ARGS=\n"},
          {containerd_config, "version = 2\n"}};
}

Files nodeadm_files() {
  return {{"/usr/bin/kubelet", kubelet_program},
          {"/etc/systemd/system/kubelet.service", R"([Service]
EnvironmentFile=/etc/eks/kubelet/environment
ExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS
)"},
          {"/etc/eks/kubelet/environment",
           "NODEADM_KUBELET_ARGS=--node-ip=192.0.2.7 --config=/etc/kubernetes/kubelet/config.json"},
          {"/etc/kubernetes/kubelet/config.json",
           R"({"kind": "KubeletConfiguration", "serializeImagePulls": false,
               "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock"})"},
          {containerd_config, R"(version = 3
[plugins.'io.containerd.cri.v1.images']
discard_unpacked_layers = true
registry.config_path = "/etc/containerd/certs.d:/etc/docker/certs.d"
)"}};
}

Files aks_files() {
  return {{"/usr/local/bin/kubelet", kubelet_program},
          {"/opt/azure/containers/provision.sh", ""},
          {"/etc/systemd/system/kubelet.service", R"([Service]
EnvironmentFile=/etc/default/kubelet
ExecStart=/usr/local/bin/kubelet \
    --node-labels="${KUBELET_NODE_LABELS}" \
    $KUBELET_CONFIG_FILE_FLAGS \
    $KUBELET_CONTAINERD_FLAGS \
    $KUBELET_FLAGS
)"},
          {"/etc/systemd/system/kubelet.service.d/10-containerd-base-flag.conf",
           "[Service]\nEnvironment=\"KUBELET_CONTAINERD_FLAGS=--runtime-request-timeout=15m "
           "--container-runtime-endpoint=unix:///run/containerd/containerd.sock\"\n"},
          {"/etc/default/kubelet",
           "KUBELET_FLAGS=--max-pods=110 --serialize-image-pulls=true --registry-qps=7\n"
           "KUBELET_NODE_LABELS=agentpool=one\n"},
          {"/etc/crictl.yaml", "runtime-endpoint: unix:///run/containerd/containerd.sock\n"}};
}

Files k3s_files() {
  return {{"/etc/systemd/system/k3s-agent.service",
           "[Service]\nExecStart=/usr/local/bin/k3s \\\n    agent \\\n\t'--node-name' \\\n\t'a' "
           "\\\n\n"},
          {"/etc/rancher/k3s/config.yaml", "kubelet-arg:\n  - registry-qps=9\n"},
          {"/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/00-k3s-defaults.conf",
           kubelet_yaml("serializeImagePulls: false\n"
                        "containerRuntimeEndpoint: unix:///run/k3s/containerd/containerd.sock\n")}};
}

Files rke2_files() {
  return {{"/usr/local/lib/systemd/system/rke2-server.service",
           "[Service]\nExecStart=/usr/local/bin/rke2 server\n"},
          {"/usr/local/lib/systemd/system/rke2-agent.service",
           "[Service]\nExecStart=/usr/local/bin/rke2 agent\n"},
          {"/etc/systemd/system/multi-user.target.wants/rke2-agent.service", ""}};
}

Files generic_files() {
  return {{"/opt/bin/kubelet", kubelet_program},
          {"/etc/systemd/system/kubelet.service",
           "[Service]\nExecStart=/opt/bin/kubelet --config /etc/kubelet.yaml "
           "--config-dir /etc/kubelet.d\n"},
          {"/etc/kubelet.yaml",
           kubelet_yaml("containerRuntimeEndpoint: unix:///var/run/crio/crio.sock\n")},
          {"/etc/kubelet.d/10-site.conf",
           kubelet_yaml("serializeImagePulls: no\nmaxParallelImagePulls: 4\n")}};
}

}  // namespace

std::string kubelet_yaml(const std::string& lines) {
  return "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n" + lines;
}

std::string pulld_yaml(const std::string& lines) {
  return "apiVersion: pulld.config/v1\nkind: PulldConfiguration\n" + lines;
}

FakeNode::FakeNode(const std::string& flavour) {
  const std::map<std::string, Files (*)()> flavours{
      {"kubeadm", kubeadm_files}, {"nodeadm", nodeadm_files}, {"aks", aks_files},
      {"k3s", k3s_files},         {"rke2", rke2_files},       {"generic", generic_files}};
  for (const auto& [inside, text] : flavours.at(flavour)()) write(inside, text);
  write("/etc/pulld/config.yaml", read_file(source_dir() / "deploy/config.yaml"));
  for (const std::string unit : {"pulld.socket", "pulld-watch.service"}) {
    write("/lib/systemd/system/" + unit, read_file(source_dir() / "systemd" / unit));
  }
  write("/usr/bin/unpigz", "");
  fs::create_directories(path("/run/systemd/system"));
  if (flavour == "nodeadm") containerd_version = "2.0.6";  // Its config is of format 3.
  const bool rancher = flavour == "k3s" || flavour == "rke2";
  runs = {{rancher ? flavour + "-agent.service" : "kubelet.service", 1}, {"containerd.service", 1}};
}

void FakeNode::write(const std::string& inside, const std::string& text) const {
  write_file(path(inside), text);
}

void FakeNode::append(const std::string& inside, const std::string& text) const {
  write(inside, read(inside) + text);
}

void FakeNode::remove(const std::string& inside) const {
  fs::remove_all(path(inside));
}

bool FakeNode::has(const std::string& inside) const {
  return fs::exists(path(inside));
}

Files FakeNode::snapshot() const {
  Files files;
  for (const auto& entry : fs::recursive_directory_iterator{dir_.path()}) {
    const std::string inside = entry.path().string().substr(dir_.path().string().size());
    if (inside.starts_with("/run")) continue;
    struct stat status {};
    ::lstat(entry.path().c_str(), &status);
    files[inside] = fmt::format("{:o} {}:{} {}", status.st_mode, status.st_uid, status.st_gid,
                                S_ISREG(status.st_mode) ? read_file(entry.path()) : "");
  }
  return files;
}

setup::CommandResult FakeNode::run_kubelet(const std::vector<std::string>& arguments) const {
  if (arguments.at(1) == "--version") return {0, "Kubernetes v" + kubelet_version + '\n'};
  return {1, kubelet_log ? kubelet_log(arguments) : ""};
}

void FakeNode::start(const std::string& unit) {
  runs[unit] = last_runs_[unit] = std::max(runs[unit], last_runs_[unit]) + 1;
  if (unit.starts_with("pulld") || unit == "containerd.service") return;
  try {
    kubelet_uses_pulld_ = kubelet().image_endpoint.value.ends_with("pulld.sock");
  } catch (const std::runtime_error&) {
    kubelet_uses_pulld_ = false;
  }
}

setup::CommandResult FakeNode::run(const std::vector<std::string>& arguments) {
  if (arguments[0].ends_with("/kubelet")) return run_kubelet(arguments);
  if (arguments[0] == "journalctl") return {0, R"(E0101 "command failed" err="its last words")"};
  if (arguments.at(1) == "--version") {
    return {0, "containerd github.com/containerd/containerd v" + containerd_version + " 0a1b\n"};
  }
  if (arguments.size() > 2 && arguments[arguments.size() - 2] == "config") {
    return dump_containerd_config(arguments);
  }
  const std::string& unit = arguments.back();
  if (arguments[1] == "show" && unit == "pulld.service") return {0, pulld_properties};
  if (arguments[1] == "show") {
    if (runs.contains(unit)) last_runs_[unit] = runs[unit];
    const std::string process = runs.contains(unit)
                                    ? fmt::format("MainPID=7\nInvocationID={}\n", runs[unit])
                                    : "MainPID=0\nInvocationID=\n";
    return {0, process + (more_properties ? more_properties(unit) : "")};
  }
  systemctl_calls.push_back(
      fmt::format("{}", fmt::join(arguments.begin() + 1, arguments.end(), " ")));
  if (before_systemctl) before_systemctl(systemctl_calls.back());
  if (systemctl_calls.back() == failing_call) return {1, "Job failed.\n"};
  if (arguments[1] == "restart") start(unit);
  if (arguments[1] == "start") runs.try_emplace(unit, 1);
  if (arguments[1] == "stop") runs.erase(unit);
  if (after_systemctl) after_systemctl(systemctl_calls.back());
  return {};
}

// The end-to-end tests hold this prediction against the real containerd.
setup::CommandResult FakeNode::dump_containerd_config(const std::vector<std::string>& arguments) {
  const std::string file = arguments.at(1) == "--config" ? arguments.at(2) : containerd_config;
  const Tree tree{name_of(parent_of(file)).starts_with("pullctl-") ? Path{"/"} : dir_.path()};
  const auto version = runtime_config::find_version(containerd_version).value();
  std::ostringstream dump;
  try {
    toml::table settings = runtime_config::predict_dump(tree, {tree, file, version}, version);
    settings.insert("oom_score", 0);
    dump << "time=\"12:00\" level=warning msg=\"Configuration migrated\"\n" << settings;
  } catch (const std::runtime_error& error) {
    return {1, std::string{"containerd: "} + error.what() + '\n'};
  }
  return {0, dump.str()};
}

Output FakeNode::capture(const std::function<int(const setup::Environment&)>& command) {
  std::ostringstream out;
  std::ostringstream err;
  const auto ask = [this](const std::string&) {
    setup::DaemonReport report{.runtime_reachable = true,
                               .progress_available = true,
                               .kubelet_connected = kubelet_uses_pulld_,
                               .watch_connected = runs.contains("pulld-watch.service"),
                               .can_keep_private = true};
    const auto drop_in = config::parse({{pulld_drop_in, read(pulld_drop_in)}}).settings;
    if (drop_in) report.runtime_socket = drop_in->runtime_socket.value_or("");
    if (alter_daemon) alter_daemon(report);
    return report;
  };
  const int status = command({.out = out,
                              .err = err,
                              .ask_daemon = ask,
                              .try_image_call = [this](const auto&) { return image_call_error; },
                              .run = [this](const auto& arguments) { return run(arguments); },
                              .pause = [] {},
                              .live_root = live ? dir_.path() : "/"});
  return {status, out.str(), err.str()};
}

Output FakeNode::setup(setup::SetupOptions options) {
  options.common.root = dir_.path();
  return capture([&](const auto& environment) { return run_setup(options, environment); });
}

Output FakeNode::doctor(bool json) {
  return capture([&](const auto& environment) {
    return setup::run_doctor({.root = dir_.path(), .json = json}, environment);
  });
}

std::string FakeNode::set_up(const setup::SetupOptions& options) {
  const Output output = setup(options);
  if (output.status != 0) throw std::runtime_error(output.out + output.err);
  return output.out;
}

std::vector<std::string> findings(FakeNode& node) {
  const auto parsed = config::yaml::parse(node.doctor(true).out, "");
  std::vector<std::string> checks;
  for (const auto& finding : parsed.documents.at(0).find("findings")->items) {
    CHECK_FALSE(finding.text_of("fix").empty());
    checks.emplace_back(finding.text_of("check"));
  }
  return checks;
}

setup::KubeletSettings FakeNode::kubelet() const {
  const Tree tree{dir_.path()};
  return setup::read_kubelet(tree, setup::find_layout(tree, ""));
}

config::Settings FakeNode::pulld() const {
  return setup::read_pulld_config(Tree{dir_.path()});
}

}  // namespace pulld::test
