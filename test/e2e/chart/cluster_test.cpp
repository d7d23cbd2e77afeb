// Everything at once: helm, a control plane, a registry, and a real kubelet under systemd.

#include <fcntl.h>
#include <sched.h>

#include "host.hpp"
#include "support/catch.hpp"
#include "support/cluster/cluster.hpp"
#include "support/descriptor.hpp"
#include "support/net.hpp"
#include "support/node/registry.hpp"

namespace pulld::test {
namespace {

constexpr auto slow = std::chrono::minutes{6};

constexpr auto kubelet_config = R"(apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
enableServer: false
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
makeIPTablesUtilChains: false
oomScoreAdj: 0
failSwapOn: false
resolvConf: ""
)";

// The machine has no kernel log, and may not set what a kubelet wants of the kernel.
constexpr auto kernel_stand_ins = R"(
ln -s null /dev/kmsg
for setting in kernel/keys/root_maxbytes=25000000 kernel/keys/root_maxkeys=1000000 \
  kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done)";

// While it lives, this thread and all that it starts are in the network of the host.
class SharedNetwork {
 public:
  explicit SharedNetwork(const Host& host) { enter(open_network(host.machine.init_pid())); }
  SharedNetwork(const SharedNetwork&) = delete;
  SharedNetwork& operator=(const SharedNetwork&) = delete;
  ~SharedNetwork() { ::setns(own_.get(), CLONE_NEWNET); }

 private:
  static Descriptor open_network(const std::string& process) {
    const std::string path = "/proc/" + process + "/ns/net";
    return Descriptor{checked(::open(path.c_str(), O_RDONLY | O_CLOEXEC), path)};
  }
  static void enter(const Descriptor& network) {
    checked(::setns(network.get(), CLONE_NEWNET), "setns");
  }

  Descriptor own_ = open_network("thread-self");
};

TEST_CASE("helm puts pulld on a real node, changes it, and takes it off again", "[.slow]") {
  const std::string purpose = "the chart on a whole cluster";
  if (!have_cluster(purpose) ||
      !Host::can_run(purpose, {"kube-controller-manager", "kube-scheduler", "docker-registry"})) {
    return left_out();
  }
  const std::string pause_image = "127.0.0.1:5000/pause:v1";
  Host host{"sandbox_image = \"" + pause_image +
            "\"\nregistry.config_path = \"/etc/containerd/certs.d\"\n"};
  host.add_program("kubelet");
  host.machine.write("/var/lib/kubelet/config.yaml", kubelet_config);
  host.machine.write("/var/lib/kubelet/kubeadm-flags.env",
                     "KUBELET_KUBEADM_ARGS=--kubeconfig=/etc/kubernetes/kubelet.conf "
                     "--hostname-override=" +
                         node_name + '\n');
  host.boot();
  host.must({"sh", "-ec", kernel_stand_ins});
  const SharedNetwork network{host};

  const TempDir storage;
  write_file(storage / "config.yaml",
             "version: 0.1\nhttp: {addr: '127.0.0.1:5000'}\n"
             "storage: {filesystem: {rootdirectory: " +
                 storage.path().string() + "}}\n");
  const Process own_registry{
      {.argv = {"docker-registry", "serve", storage / "config.yaml"}, .log = storage / "log"}};
  wait_for("the registry", [] { return http_get(5000, "/v2/").status == 200; });
  Registry registry;
  host.machine.write("/etc/containerd/certs.d/" + registry.host() + "/hosts.toml",
                     "server = \"http://" + registry.host() + "\"\n[host]\n");
  const std::string app = registry.add({.name = "app", .content = {.runnable = true}});
  const std::string base = registry.add(sized_image("base", megabyte));
  host.must({"ctr", "images", "pull", "--plain-http", app});
  host.must({"ctr", "images", "push", "--plain-http", pause_image, app});
  const auto push_installer = [&](const std::string& tag) {
    host.must(
        {"ctr", "images", "push", "--plain-http", image_repository + ':' + tag, host.image()});
  };
  push_installer("first");
  push_installer("second");

  Cluster cluster{ControlPlane::ServiceAccounts::on};
  cluster.start_controllers("daemonset,job,garbagecollector,serviceaccount,root-ca-cert-publisher");
  cluster.start_scheduler();
  host.machine.write("/etc/kubernetes/kubelet.conf",
                     must_run({"kubectl", "--kubeconfig", cluster.node_kubeconfig(), "config",
                               "view", "--flatten"}));
  wait_for("the node to register", [&] { return cluster.has_node(); });
  const std::string stock = host.files();

  const auto kubectl = [&](Words arguments) {
    arguments.insert(arguments.begin(), "--namespace=pulld");
    return cluster.kubectl(arguments);
  };
  const auto installer = [&](const std::string& field) {
    return kubectl({"get", "pods", "-l", "app.kubernetes.io/component=installer", "-o",
                    "jsonpath={.items[*]" + field + '}'});
  };
  const auto await_new_installer = [&](const std::string& old) {
    const bool ready = eventually(
        [&] {
          return installer(".metadata.name").find(old) == std::string::npos &&
                 installer(".status.containerStatuses[0].ready") == "true" &&
                 kubectl({"get", "daemonsets", "-o",
                          "jsonpath={.items[*].status.numberAvailable}"}) == "1";
        },
        slow);
    INFO(kubectl({"get", "events"}));
    REQUIRE(ready);
    return installer(".metadata.name");
  };
  const auto pullctl = [&](const std::string& command) {
    return host.machine.run({"/opt/pulld/bin/pullctl", command, "-o", "json"});
  };
  const auto starts = [&](const std::string& name) {
    const PodName pod = cluster.create_pod(
        {.name = name, .images = {registry.add({.name = name, .content = {.runnable = true}})}});
    return eventually([&] { return cluster.phase_of(pod) == "Running"; });
  };

  const std::string policy =
      "  imagePolicy: [{name: ours, allow: ['" + registry.host() + "/*']}]\n";
  deploy(cluster, "settings:\n" + policy, {"--set=image.tag=first"});
  std::string pod = await_new_installer("none");
  CHECK(installer(".status.containerStatuses[0].restartCount") == "0");
  CHECK(starts("through-pulld"));
  CHECK_THAT(pullctl("history").out, contains(registry.reference("through-pulld")));
  const Words runs = host.runs();

  // The policy does not allow the new image, which the installer's namespace gets all the same.
  const std::string with_class = "settings:\n" + policy + R"(
nodeClasses:
  - {name: warm, nodeSelector: {pool: warm}, settings: {prePullImages: [')" +
                                 base + "']}}";
  deploy(cluster, with_class, {"--set=image.tag=second"});
  pod = await_new_installer(pod);
  CHECK_THAT(pullctl("history").out, contains(image_repository + ":second"));

  kubectl({"label", "node", node_name, "pool=warm"});
  pod = await_new_installer(pod);
  CHECK(eventually([&] { return pullctl("warm").status == 0; }));
  CHECK(registry.traffic("base").layer_bytes >= megabyte);

  const std::string installed = host.files();
  REQUIRE(cluster
              .ask({.method = "POST",
                    .target = "/api/v1/namespaces/pulld/pods/" + pod + "/eviction",
                    .body = R"({"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":")" +
                            pod + "\"}}"})
              .status == 201);
  pod = await_new_installer(pod);

  deploy(cluster, "settings: {maxSlowPull: 1}", {"--set=image.tag=second"});
  CHECK(eventually(
      [&] {
        return kubectl({"get", "events"}).find("did you mean maxSlowPulls") != std::string::npos;
      },
      slow));
  CHECK(installer(".status.containerStatuses[0].ready") == "false");
  CHECK(host.files() == installed);
  CHECK(host.runs() == runs);

  // The node leaves the selection, and so has pulld but no installer.
  deploy(cluster, "nodeSelector: {pulld: enabled}", {"--set=image.tag=second"});
  wait_for("the installer to go", [&] { return installer(".metadata.name").empty(); });
  CHECK(host.runs() == runs);

  const Output uninstall = run(helm(cluster, {"uninstall", "pulld"}), slow);
  INFO(uninstall.err << kubectl({"get", "events"}));
  CHECK(uninstall.status == 0);
  CHECK(host.files() == stock);
  CHECK(starts("without-pulld"));
  CHECK(cluster.phase_of({"through-pulld"}) == "Running");
  CHECK(eventually([&] { return kubectl({"get", "pods,daemonsets,jobs", "-o", "name"}).empty(); }));
}

}  // namespace
}  // namespace pulld::test
