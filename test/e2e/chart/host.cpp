#include "host.hpp"

#include <stdexcept>

#include "pulld/base/version.hpp"
#include "support/needs.hpp"
#include "support/node/isolate.hpp"
#include "support/node/node.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;

const Words runtime_programs{"containerd", "containerd-shim-runc-v2", "ctr", "runc"};

constexpr auto containerd_unit = R"([Service]
Type=notify
ExecStart=/usr/bin/containerd
Delegate=yes
KillMode=process
[Install]
WantedBy=multi-user.target
)";

// The machine may have no cgroup controller, so this takes the limits out of each container's spec.
constexpr auto runc_without_limits = R"sh(#!/bin/sh
for word; do
  [ "$last" != --bundle ] || sed -i -E -e 's/"(shares|period)":[0-9]+/"\1":0/g' \
    -e 's/"unified":\{[^}]*/"unified":{/' "$word/config.json"
  last=$word
done
exec /usr/bin/runc "$@"
)sh";

// The machine may not change its OOM scores or load a profile.
constexpr auto containerd_config = R"(version = 2

[plugins."io.containerd.grpc.v1.cri"]
disable_apparmor = true
restrict_oom_score_adj = true
)";

constexpr auto kubelet_unit = R"([Unit]
After=containerd.service
StartLimitIntervalSec=0
[Service]
EnvironmentFile=/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=1
[Install]
WantedBy=multi-user.target
)";

}  // namespace

Path prepared(const std::string& ending) {
  for (const auto& entry : fs::directory_iterator{build_dir() / "packages"}) {
    if (entry.path().native().ends_with(ending)) return entry.path();
  }
  throw std::runtime_error("no " + ending + "; run this test through ctest");
}

bool Host::can_run(const std::string& purpose, Words tools) {
  tools.insert(tools.end(), runtime_programs.begin(), runtime_programs.end());
  tools.insert(tools.end(),
               {"helm", "jq", "debootstrap", "dpkg-shlibdeps", "patchelf", "rpmbuild"});
  return have_node(purpose, tools) && Machine::can_run();
}

Host::Host(const std::string& cri_settings)
    : machine{prepared("/debian")}, image_{"localhost/pulld-installer:" + std::string{version()}} {
  for (const std::string& program : runtime_programs) add_program(program);
  machine.write("/usr/local/bin/runc", runc_without_limits);
  fs::permissions(machine.host_path("/usr/local/bin/runc"), fs::perms{0755});
  machine.write("/etc/containerd/config.toml", containerd_config + cri_settings);
  machine.write("/etc/systemd/system/containerd.service", containerd_unit);
  machine.write("/etc/systemd/system/kubelet.service", kubelet_unit);
  machine.write("/var/lib/kubelet/config.yaml",
                "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n");
  machine.write("/var/lib/kubelet/kubeadm-flags.env", "KUBELET_KUBEADM_ARGS=\n");
  machine.write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n");
  machine.write("/etc/hosts", "127.0.0.1 localhost\n");
  machine.write("/etc/resolv.conf", "");
  machine.enable("containerd.service");
  machine.enable("kubelet.service");
  fs::copy_file(prepared("/installer.oci.tar"), machine.host_path("/root/installer.tar"));
}

Host::~Host() {
  if (machine.init_pid().empty()) return;
  const Path log = machine.host_path("/root/journal.log");
  write_file(log, machine.run({"journalctl", "--no-pager"}).out);
  keep_log(log);
}

void Host::add_program(const std::string& name) const {
  fs::copy_file(find_tool(name).value(), machine.host_path("/usr/bin") / name);
}

void Host::boot() {
  machine.boot();
  must({"ctr", "images", "import", "/root/installer.tar"});
}

std::string Host::must(const Words& command) const {
  const Output output = machine.run(command);
  if (output.status == 0) return output.out;
  throw std::runtime_error(command[0] + " ... " + command.back() + ": " + output.out + output.err);
}

std::string Host::read(const Path& path) const {
  return read_file(machine.host_path(path));
}

bool Host::has(const Path& path) const {
  return fs::exists(fs::symlink_status(machine.host_path(path)));
}

std::string Host::run_of(const std::string& service) const {
  return machine.property(service + ".service", "InvocationID");
}

Words Host::runs() const {
  return {run_of("pulld"), run_of("kubelet"), run_of("containerd")};
}

std::string Host::files() const {
  // pulld writes to its own state at any time.
  return must({"sh", "-c",
               "find /etc /opt /usr/local /var/lib/pulld* -path '/var/lib/pulld/*' -prune -o "
               "-type f -exec cksum {} + -o -print 2>/dev/null | sort"});
}

}  // namespace pulld::test
