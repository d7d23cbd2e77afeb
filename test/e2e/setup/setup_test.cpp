// The real pullctl on a node with a real kubelet and containerd. The test stands in for systemd;
// test/e2e/package has the same commands under the real one.

#include <fmt/core.h>
#include <sys/mount.h>

#include "setup/unit_file.hpp"
#include "support/catch.hpp"
#include "support/needs.hpp"
#include "support/net.hpp"
#include "support/node/isolate.hpp"
#include "support/node/node.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

const Path pulld_socket = "/run/pulld/pulld.sock";
const Path runtime_socket = "/run/containerd/containerd.sock";

// A kubeadm node with the package installed, at the real paths, under a private /etc.
class KubeadmNode {
 public:
  KubeadmNode() {
    fs::create_directory(overlay_ / "upper");
    fs::create_directory(overlay_ / "work");
    must_run({"mount", "-t", "overlay", "overlay", "/etc", "-o",
              fmt::format("lowerdir=/etc,upperdir={0}/upper,workdir={0}/work",
                          overlay_.path().string())});
    fs::create_directories(runtime_socket.parent_path());
    fs::create_directories(pulld_socket.parent_path());
    fs::create_symlink(node.runtime_socket(), runtime_socket);

    write_file("/etc/systemd/system/containerd.service",
               "[Service]\nExecStart=containerd --config " + node.containerd_config().string());
    write_file("/etc/systemd/system/kubelet.service", "[Service]\nExecStart=kubelet\n");
    write_file("/etc/systemd/system/kubelet.service.d/10-kubeadm.conf",
               fmt::format("[Service]\n"
                           "Environment=KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml\n"
                           "EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env\n"
                           "ExecStart=\n"
                           "ExecStart={} $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS\n",
                           find_tool("kubelet").value_or("/usr/bin/kubelet").string()));
    write_file("/var/lib/kubelet/config.yaml",
               node.kubelet_config() + "maxParallelImagePulls: 1\n");
    write_file("/var/lib/kubelet/kubeadm-flags.env",
               "KUBELET_KUBEADM_ARGS=\"--container-runtime-endpoint=unix://" +
                   runtime_socket.string() + "\"\n");
    write_file("/etc/pulld/config.yaml", read_file(source_dir() / "deploy/config.yaml"));
    restart_pulld();
  }
  KubeadmNode(const KubeadmNode&) = delete;
  KubeadmNode& operator=(const KubeadmNode&) = delete;

  ~KubeadmNode() {
    std::error_code ignored;
    fs::remove(runtime_socket, ignored);
    fs::remove_all("/var/lib/pulld-setup", ignored);
    ::umount2("/etc", MNT_DETACH);
  }

  void stop_pulld() {
    if (pulld_) pulld_->stop();
  }

  void restart_pulld() {
    stop_pulld();
    pulld_.emplace(Command{.argv = {built_program("pulld"), "--config", "/etc/pulld/config.yaml",
                                    "--config-dir", "/etc/pulld/config.d"},
                           .log = overlay_ / "pulld.log"});
    wait_for("pulld", [] { return CriClient{pulld_socket}.answers(); });
  }

  void restart_kubelet() {
    const auto service = setup::read_service(Tree{"/"}, "kubelet.service");
    const Words command = service.value_or(setup::Service{}).command;
    REQUIRE(command.size() > 1);
    node.stop_kubelet();
    node.start_kubelet_with({command.begin() + 1, command.end()});
  }

  // Everything that has been written under /etc, and the kubelet's own files.
  std::map<Path, std::string> files() const {
    std::map<Path, std::string> found;
    for (const auto& entry : fs::recursive_directory_iterator{overlay_ / "upper"}) {
      found[entry.path()] = entry.is_regular_file() ? read_file(entry.path()) : "";
    }
    for (const char* file :
         {"/var/lib/kubelet/config.yaml", "/var/lib/kubelet/kubeadm-flags.env"}) {
      found[file] = read_file(file);
    }
    return found;
  }

  Node node;

 private:
  TempDir overlay_;
  std::optional<Process> pulld_;
};

Output pullctl(Words arguments) {
  arguments.insert(arguments.begin(), built_program("pullctl"));
  return run({.argv = arguments});
}

void must_succeed(const Output& output) {
  INFO(output.out << output.err);
  REQUIRE(output.status == 0);
}

TEST_CASE("a kubeadm node goes from stock to pods that start past a stuck image, and back") {
  if (!have_kubelet("pullctl setup with a real kubelet")) return left_out();
  Registry registry;
  KubeadmNode machine;
  Node& node = machine.node;
  node.trust(registry.host());
  const auto add_pod = [&](const std::string& name, Fault fault = Fault::none) {
    ImageSpec spec = sized_image(name, 6 * megabyte, fault);
    spec.content.runnable = true;
    node.add_pod({.name = name, .image = registry.add(spec)});
  };
  const auto starts = [&](const std::string& name, Duration limit = patience) {
    return eventually([&] { return node.running_pods().contains(name); }, limit);
  };
  const auto stock = machine.files();

  machine.restart_kubelet();
  add_pod("stuck", Fault::stall);
  wait_for("the stuck pull", [&] { return registry.traffic("stuck").held > 0; });
  add_pod("blocked");
  CHECK_FALSE(starts("blocked", std::chrono::seconds{8}));
  CHECK(registry.traffic("blocked").requests == 0);
  CHECK_THAT(pullctl({"doctor"}).out, contains("the kubelet bypasses pulld"));

  machine.stop_pulld();
  CHECK_THAT(pullctl({"setup"}).err, contains("pulld does not answer"));
  CHECK(machine.files() == stock);
  machine.restart_pulld();
  const Output set_up = pullctl({"setup"});
  must_succeed(set_up);
  CHECK_THAT(set_up.out, contains("has no --kubeconfig, so pulld-watch stays off"));
  machine.restart_pulld();
  CHECK_THAT(pullctl({"config"}).out, contains("serializeImagePulls: true"));

  const int resolves = registry.traffic("stuck").resolves;
  machine.restart_kubelet();
  wait_for("the stuck pull, now through pulld", [&] {
    const Traffic traffic = registry.traffic("stuck");
    return traffic.resolves > resolves && traffic.held > 0;
  });
  add_pod("newcomer");
  CHECK(starts("blocked"));
  CHECK(starts("newcomer"));
  CHECK_FALSE(node.running_pods().contains("stuck"));
  CHECK_THAT(pullctl({"history", "-o", "json"}).out, contains(registry.reference("newcomer")));
  must_succeed(pullctl({"doctor"}));

  must_succeed(pullctl({"setup", "--undo"}));
  CHECK(machine.files() == stock);
  CHECK_FALSE(fs::exists("/var/lib/pulld-setup"));
  machine.stop_pulld();
  node.remove_pod("stuck");
  machine.restart_kubelet();
  add_pod("without-pulld");
  CHECK(starts("without-pulld"));
}

TEST_CASE("a pull comes from the mirror, and from the origin when the mirror is down") {
  if (!have_node("registry mirrors on a real containerd")) return left_out();
  Registry origin;
  std::optional<Registry> mirror{std::in_place};
  for (const char* name : {"first", "second", "third"}) origin.add(sized_image(name, megabyte));
  for (const char* name : {"first", "second"}) {
    ImageSpec copy = sized_image(name, megabyte);
    copy.name = "cache/" + copy.name;
    mirror->add(copy);
  }
  KubeadmNode machine;
  CriClient pulld{pulld_socket};
  const auto pull = [&](const std::string& name) {
    return pulld.pull({.image = origin.reference(name)}).wait();
  };

  // As on most nodes, containerd has no config_path until setup gives it one.
  std::string config = read_file(machine.node.containerd_config());
  config.insert(config.find("config_path"), "# ");
  write_file(machine.node.containerd_config(), config);

  const std::string wanted = fmt::format(
      "apiVersion: pulld.config/v1\nkind: PulldConfiguration\nregistryMirrors:\n  \"{}\":\n"
      "    endpoints: [\"http://127.0.0.1:{}\", \"http://{}/cache\"]\n",
      origin.host(), free_port(), mirror->host());
  write_file("/etc/pulld/config.d/50-mirrors.yaml", wanted);
  CHECK_THAT(pullctl({"doctor"}).out, contains("registryMirrors are not in effect"));
  must_succeed(pullctl({"setup", "--lift-download-limit"}));
  machine.node.stop_containerd();
  machine.node.start_containerd();
  must_succeed(pullctl({"doctor"}));

  CHECK_NOTHROW(pull("first").body());
  CHECK(mirror->traffic("cache/first").layer_bytes >= megabyte);
  CHECK(origin.traffic("first").requests == 0);

  write_file("/etc/pulld/config.d/50-mirrors.yaml", wanted + "    fallBackToOrigin: false\n");
  must_succeed(pullctl({"setup"}));
  CHECK_THROWS_WITH(pull("third").body(), contains("failed to resolve"));
  CHECK(origin.traffic("third").requests == 0);

  write_file("/etc/pulld/config.d/50-mirrors.yaml", wanted);
  must_succeed(pullctl({"setup"}));
  mirror.reset();
  CHECK_NOTHROW(pull("second").body());
  CHECK(origin.traffic("second").layer_bytes >= megabyte);

  must_succeed(pullctl({"setup", "--undo"}));
  CHECK(read_file(machine.node.containerd_config()) == config);
}

}  // namespace
}  // namespace pulld::test
