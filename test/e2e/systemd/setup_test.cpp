// What only a real systemd can show of pullctl setup: the refresh before a start, and a rollback.

#include "support/catch.hpp"
#include "support/fake_runtime.hpp"
#include "support/machine/machine.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

const std::string kubelet = "kubelet.service";
const std::string own_folder = "--config-dir=/etc/kubernetes/pulld.conf.d";

class RunningNode {
 public:
  explicit RunningNode(const std::string& service_lines) {
    fs::copy_file(built_program("pullctl"), machine.host_path("/usr/bin/pullctl"));
    machine.install_stand_in_kubelet();
    write_unit(service_lines);
    machine.enable(kubelet);
    machine.boot();
    fs::create_directories(machine.host_path("/run/containerd"));
    runtime_.emplace(machine.host_path("/run/containerd/containerd.sock"));
  }

  void write_unit(const std::string& service_lines) const {
    machine.write("/etc/systemd/system/" + kubelet,
                  "[Service]\nRestart=always\nEnvironmentFile=-/etc/default/kubelet\n" +
                      service_lines + "\n[Install]\nWantedBy=multi-user.target\n");
  }

  Output pullctl(Words arguments) const {
    arguments.insert(arguments.begin(), "/usr/bin/pullctl");
    return machine.run(arguments);
  }

  bool kubelet_runs_with(const std::string& flags) const {
    return eventually(
        [&] { return read_file(machine.host_path("/run/kubelet.flags")) == flags + '\n'; });
  }

  Machine machine;

 private:
  std::optional<FakeRuntime> runtime_;
};

TEST_CASE("the very start that follows a change to the kubelet has that change, and pulld") {
  if (!Machine::can_run()) return left_out();
  const std::string start = "ExecStart=/usr/bin/kubelet --config=/etc/kubelet.yaml $EXTRA";
  const RunningNode node{start + " --max-pods=9"};
  const Machine& machine = node.machine;
  const Output set_up = node.pullctl({"setup", "--restart-kubelet"});
  INFO(set_up.out << set_up.err);
  REQUIRE(set_up.status == 0);
  CHECK(node.kubelet_runs_with(own_folder + " --config=/etc/kubelet.yaml --max-pods=9"));

  node.write_unit(start);
  machine.write("/etc/kubelet.yaml", "maxParallelImagePulls: 7\n");
  machine.systemctl({"daemon-reload"});
  machine.systemctl({"restart", kubelet});
  CHECK(node.kubelet_runs_with(own_folder + " --config=/etc/kubelet.yaml"));
  CHECK_THAT(node.pullctl({"config"}).out, contains("maxParallelImagePulls: 7"));

  // Nobody reloads systemd for an environment file. The new runtime makes pulld restart, too.
  machine.write("/etc/default/kubelet", "EXTRA=--config-dir=/etc/own\n");
  machine.write("/etc/own/site.conf", "containerRuntimeEndpoint: /run/other.sock\n");
  machine.systemctl({"restart", kubelet});
  CHECK(node.kubelet_runs_with("--config=/etc/kubelet.yaml --config-dir=/etc/own"));
  CHECK(fs::exists(machine.host_path("/etc/own/99-pulld.conf")));
  CHECK_THAT(node.pullctl({"config"}).out, contains("/run/other.sock"));
  CHECK(machine.property(kubelet, "NRestarts") == "0");
}

TEST_CASE("a kubelet that exits on pulld is rolled back, and runs again") {
  if (!Machine::can_run()) return left_out();
  const RunningNode node{
      "TemporaryFileSystem=/run/pulld\nExecStart=/usr/bin/kubelet --config=/etc/kubelet.yaml"};
  const Output output = node.pullctl({"setup", "--restart-kubelet"});
  CHECK(output.status == 1);
  CHECK_THAT(output.err, contains("kubelet.service exited") && contains("rolled back"));
  CHECK(node.kubelet_runs_with("--config=/etc/kubelet.yaml"));
  CHECK(node.machine.property(kubelet, "SubState") == "running");
  for (const char* path : {"/etc/systemd/system/kubelet.service.d", "/etc/kubernetes",
                           "/etc/pulld/config.d", "/var/lib/pulld-setup"}) {
    CHECK_FALSE(fs::exists(node.machine.host_path(path)));
  }
}

}  // namespace
}  // namespace pulld::test
