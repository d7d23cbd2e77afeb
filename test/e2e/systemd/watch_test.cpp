// pulld-watch's unit, as the real pullctl sets it up.

#include "support/catch.hpp"
#include "support/fake_runtime.hpp"
#include "support/machine/machine.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

const std::string watch = "pulld-watch.service";
const std::string kubelet = "kubelet.service";

// A node that has not joined, with a kubelet that only runs.
class UnjoinedNode {
 public:
  UnjoinedNode() {
    for (const std::string program : {"pulld-watch", "pullctl"}) {
      fs::copy_file(built_program(program), machine.host_path("/usr/bin/" + program));
    }
    machine.write("/etc/systemd/system/" + watch, read_file(source_dir() / "systemd" / watch));
    machine.install_stand_in_kubelet();
    machine.write("/etc/default/kubelet", "AWS_PROFILE=from-file\n");
    machine.write("/etc/systemd/system/" + kubelet, R"([Service]
User=root
Environment="AWS_REGION=from unit"
EnvironmentFile=/etc/default/kubelet
ExecStart=/usr/bin/kubelet --kubeconfig /etc/kubelet.conf --hostname-override Node-1 \
  --root-dir "/var/a b/$$X%%n\"\\"
[Install]
WantedBy=multi-user.target
)");
    machine.enable(kubelet);
    machine.boot();
    fs::create_directories(machine.host_path("/run/containerd"));
    runtime_.emplace(machine.host_path("/run/containerd/containerd.sock"));
  }

  void write_script(const Path& path, const std::string& commands) const {
    machine.write(path, "#!/bin/sh\n" + commands + '\n');
    fs::permissions(machine.host_path(path), fs::perms{0755});
  }

  std::string pullctl(Words arguments) const {
    arguments.insert(arguments.begin(), "/usr/bin/pullctl");
    const Output output = machine.run(arguments);
    INFO(output.out << output.err << machine.journal());
    REQUIRE(output.status == 0);
    return output.out;
  }

  std::string of_watch(const std::string& file) const {
    return machine.run({"cat", "/proc/" + machine.property(watch, "MainPID") + '/' + file}).out;
  }

  bool comes_to_run(const std::string& unit) const {
    return eventually([&] { return machine.property(unit, "SubState") == "running"; });
  }

  Machine machine;

 private:
  std::optional<FakeRuntime> runtime_;
};

TEST_CASE("setup starts pulld-watch confined, its plugins work, and undo stops it") {
  if (!Machine::can_run()) return left_out();
  UnjoinedNode node;
  const Machine& machine = node.machine;
  node.pullctl({"setup", "--restart-kubelet"});
  REQUIRE(machine.property(watch, "SubState") == "running");
  CHECK_THAT(node.of_watch("cmdline"),
             contains("--node-name=node-1") && contains(R"(--root-dir=/var/a b/$X%n"\)"));
  CHECK_THAT(node.of_watch("status"),
             contains("CapEff:\t0000000000000000") && contains("Seccomp:\t2"));
  CHECK(eventually([&] {
    return (contains("does not see the API server") && contains("/etc/kubelet.conf"))
        .match(node.pullctl({"doctor"}));
  }));

  // The machine has a network of its own, where nothing listens on this port.
  node.write_script("/etc/plugin",
                    R"sh(touch /etc/written 2>/dev/null
echo "$AWS_REGION, $AWS_PROFILE, $HOME" >/tmp/seen)sh");
  machine.write("/etc/kubelet.conf", R"(
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}]
users:
- {name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: /etc/plugin}}}
)");
  CHECK(eventually(
      [&] { return node.of_watch("root/tmp/seen") == "from unit, from-file, /root\n"; }));
  CHECK_FALSE(fs::exists(machine.host_path("/etc/written")));

  machine.systemctl({"kill", "--signal=KILL", watch});
  CHECK(eventually([&] { return machine.property(watch, "NRestarts") == "1"; }));
  CHECK(node.comes_to_run(watch));

  machine.write("/etc/default/kubelet", "AWS_PROFILE=changed\n");
  machine.systemctl({"restart", kubelet});
  CHECK(
      eventually([&] { return contains("AWS_PROFILE=changed").match(node.of_watch("environ")); }));

  CHECK_THAT(node.pullctl({"setup", "--undo", "--restart-kubelet"}), !contains("may be visible"));
  CHECK(machine.property(watch, "ActiveState") == "inactive");
  CHECK(node.comes_to_run(kubelet));
}

TEST_CASE("undo takes a pulld that was stopped cleanly as having no private pull") {
  if (!Machine::can_run()) return left_out();
  UnjoinedNode node;
  node.pullctl({"setup", "--restart-kubelet"});
  node.machine.systemctl({"stop", "pulld.socket", "pulld.service"});
  CHECK_THAT(node.pullctl({"setup", "--undo"}), !contains("may be visible"));
}

TEST_CASE("pulld-watch starts at boot, and one that never gets ready holds nothing up") {
  if (!Machine::can_run()) return left_out();
  UnjoinedNode node;
  Machine& machine = node.machine;
  node.pullctl({"setup"});
  machine.write("/etc/systemd/system/" + watch + ".d/override.conf",
                "[Service]\nExecStart=\nExecStart=/usr/bin/sleep infinity\n"
                "TimeoutStartSec=infinity\n");
  machine.power_off();
  machine.boot();
  CHECK(node.comes_to_run(kubelet));
  CHECK(node.comes_to_run("pulld.service"));
  CHECK(machine.property(watch, "ActiveState") == "activating");
}

}  // namespace
}  // namespace pulld::test
