#include "pulld/config/yaml.hpp"
#include "setup/unit_file.hpp"
#include "support/catch.hpp"
#include "unit/setup/fixture.hpp"

namespace pulld::test {
namespace {

using setup::Mode;
using Words = std::vector<std::string>;

void check_handed_over(const FakeNode& node) {
  const setup::KubeletSettings kubelet = node.kubelet();
  CHECK(kubelet.image_endpoint.value == pulld_endpoint);
  CHECK_FALSE(kubelet.serialize.value);
  CHECK_FALSE(kubelet.max_parallel.value);
  CHECK(kubelet.qps.value == 0);
}

Words command_of(const FakeNode& node) {
  return setup::read_service(Tree{node.path("/")}, "kubelet.service")
      .value_or(setup::Service{})
      .command;
}

TEST_CASE("every flavour goes to pulld with its limits, stays there, and comes back") {
  struct Case {
    std::string flavour, unit, runtime;
    std::optional<int> max_parallel;
    double qps;
  };
  const std::string containerd = "/run/containerd/containerd.sock";
  const std::string rancher = "/run/k3s/containerd/containerd.sock";
  const Case expected =
      GENERATE_COPY(Case{"kubeadm", "kubelet.service", containerd, 1, 5},
                    Case{"nodeadm", "kubelet.service", containerd, {}, 5},
                    Case{"aks", "kubelet.service", containerd, 1, 7},
                    Case{"k3s", "k3s-agent.service", rancher, {}, 9},
                    Case{"rke2", "rke2-agent.service", rancher, {}, 5},
                    Case{"generic", "kubelet.service", "/run/crio/crio.sock", 4, 5});
  FakeNode node{expected.flavour};
  node.live = GENERATE(true, false);
  CAPTURE(expected.flavour, node.live);
  const auto stock = node.snapshot();
  CHECK(node.doctor().status == 1);

  CHECK_THAT(node.set_up({.restart_kubelet = node.live}),
             contains("Node flavour: " + expected.flavour + '\n'));
  check_handed_over(node);
  CHECK(node.pulld().runtime_socket == expected.runtime);
  CHECK(node.pulld().scheduling.max_parallel == expected.max_parallel);
  CHECK(node.pulld().scheduling.rate.qps == expected.qps);
  CHECK_FALSE(node.pulld().scheduling.adaptive);
  CHECK_THAT(node.read("/etc/systemd/system/" + expected.unit + ".d/zz-pulld.conf"),
             contains("After=pulld.socket"));
  CHECK(node.doctor().status == 0);

  const auto set_up = node.snapshot();
  CHECK_THAT(node.set_up({.restart_kubelet = node.live}), contains("No file needs a change."));
  CHECK(node.snapshot() == set_up);
  CHECK(node.runs[expected.unit] == (node.live ? 2 : 1));
  CHECK(node.systemctl_calls.empty() == !node.live);

  node.undo();
  CHECK(node.snapshot() == stock);
}

TEST_CASE("the kubelet's drop-in is the one in deploy/") {
  FakeNode node;
  node.set_up();
  const auto keys = [](const std::string& text) {
    const auto parsed = config::yaml::parse(text, "");
    std::map<std::string, std::string> values;
    for (const auto& entry : parsed.documents.at(0).entries) values[entry.key] = entry.value.text;
    return values;
  };
  CHECK(keys(node.read(kubelet_drop_in)) ==
        keys(read_file(source_dir() / "deploy/kubelet-drop-in.conf")));
}

TEST_CASE("kubeadm: the hand-over survives what `kubeadm upgrade` rewrites") {
  FakeNode node;
  node.set_up();
  node.write("/var/lib/kubelet/config.yaml", kubelet_yaml("maxParallelImagePulls: 3\n"));
  node.write("/var/lib/kubelet/kubeadm-flags.env", "KUBELET_KUBEADM_ARGS=\"--v=2\"\n");
  check_handed_over(node);
  CHECK(command_of(node) == Words{"/usr/bin/kubelet", "--config-dir=/etc/kubernetes/pulld.conf.d",
                                  "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf",
                                  "--kubeconfig=/etc/kubernetes/kubelet.conf",
                                  "--config=/var/lib/kubelet/config.yaml", "--v=2"});
}

TEST_CASE("kubeadm: a node can be set up before it joins") {
  FakeNode node;
  node.remove("/var/lib/kubelet");
  node.runs.clear();
  node.alter_daemon = [](auto& daemon) { daemon.runtime_reachable = false; };
  CHECK_THAT(node.set_up(), contains("is not up yet"));
  CHECK_FALSE(node.pulld().runtime_socket);
  check_handed_over(node);
}

TEST_CASE("a kubelet without drop-ins gets flags, and a note on what they cannot lift") {
  FakeNode node;
  // The last is a program that does not run here, as in an image for another architecture.
  node.kubelet_version = GENERATE("1.27.16", "1.29.15-eks-5e0fdde", "unknown");
  node.append("/var/lib/kubelet/config.yaml", "maxParallelImagePulls: 3\n");
  CHECK_THAT(node.set_up(), contains("still apply maxParallelImagePulls"));
  CHECK_FALSE(node.has(kubelet_drop_in));
  CHECK_THAT(node.read(flags_drop_in),
             contains("$KUBELET_EXTRA_ARGS --image-service-endpoint=" + pulld_endpoint +
                      " --serialize-image-pulls=false --registry-qps=0\n"));
}

TEST_CASE("nodeadm: an image that has never booted gets the hand-over for its first boot") {
  FakeNode node{"nodeadm"};
  const FakeNode booted{"nodeadm"};
  const Words generated{"/etc/eks/kubelet/environment", "/etc/kubernetes/kubelet/config.json"};
  for (const auto& path : generated) node.remove(path);
  node.live = false;
  node.set_up();
  CHECK_FALSE(node.pulld().scheduling.max_parallel);

  for (const auto& path : generated) node.write(path, booted.read(path));
  node.write("/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf",
             R"({"maxParallelImagePulls": 5})");
  check_handed_over(node);
}

TEST_CASE("an image proxy stays in the chain, also on a second run") {
  FakeNode node{"nodeadm"};
  node.write("/etc/kubernetes/kubelet/config.json",
             R"({"imageServiceEndpoint": "unix:///run/soci-snapshotter-grpc/soci.sock"})");
  for (int run = 0; run < 2; ++run) {
    CHECK_THAT(node.set_up(), contains("image proxy at /run/soci-snapshotter-grpc/soci.sock"));
    CHECK(node.pulld().runtime_socket == "/run/soci-snapshotter-grpc/soci.sock");
    check_handed_over(node);
  }
}

TEST_CASE("a kubelet that was pointed at pulld by hand does not make pulld its own upstream") {
  FakeNode node;
  node.append("/var/lib/kubelet/config.yaml", "imageServiceEndpoint: " + pulld_endpoint + '\n');
  node.set_up();
  CHECK(node.pulld().runtime_socket == "/run/containerd/containerd.sock");

  const Output undone = node.setup({.undo = true});
  CHECK(undone.status == 1);
  CHECK_THAT(undone.err, contains("still uses pulld through /var/lib/kubelet/config.yaml"));
}

TEST_CASE("aks: flags are overridden by flags, and a config file also by a drop-in") {
  FakeNode node{"aks"};
  Words expected{"--image-service-endpoint=" + pulld_endpoint, "--serialize-image-pulls=false",
                 "--registry-qps=0"};
  const bool has_file = GENERATE(false, true);
  if (has_file) {
    node.write("/etc/systemd/system/kubelet.service.d/10-componentconfig.conf",
               "[Service]\nEnvironment=\"KUBELET_CONFIG_FILE_FLAGS=--config /etc/default/k.json\"");
    node.write("/etc/default/k.json", R"({"maxParallelImagePulls": 1})");
  }
  const Words stock = command_of(node);
  CHECK(stock.at(1) == "--node-labels=agentpool=one");
  expected.insert(expected.begin(), stock.begin(), stock.end());
  if (has_file) expected.insert(expected.begin() + 1, "--config-dir=/etc/kubernetes/pulld.conf.d");
  node.set_up();
  CHECK(command_of(node) == expected);
  CHECK(node.has(kubelet_drop_in) == has_file);
  check_handed_over(node);
}

TEST_CASE("k3s: setup appends to kubelet-arg, and leaves what k3s rewrites alone") {
  FakeNode node{"k3s"};
  CHECK_THAT(node.set_up(), contains("Give it --image-endpoint " + pulld_endpoint));
  CHECK_THAT(node.read("/etc/rancher/k3s/config.yaml.d/zz-pulld.yaml"), contains("kubelet-arg+:"));
  CHECK(node.has("/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/99-pulld.conf"));
  CHECK_FALSE(node.has("/etc/crictl.yaml"));
}

TEST_CASE("a later drop-in of someone else's is overridden by a flag") {
  FakeNode node{"generic"};
  node.write("/etc/kubelet.d/site/z.conf", kubelet_yaml("registryPullQPS: 0x10\n"));
  node.write("/etc/kubelet.d/z.yaml", "serializeImagePulls: true\n");  // Not a drop-in.
  node.set_up();
  CHECK(node.pulld().scheduling.rate.qps == 16);
  CHECK(command_of(node).back() == "--registry-qps=0");
  CHECK(command_of(node).size() == 6);
}

TEST_CASE("what setup cannot handle is refused with the cause, and nothing is written") {
  using Case = std::tuple<std::string, std::string, std::string, std::string>;
  const auto [flavour, path, text, cause] = GENERATE(
      Case{"kubeadm", "/etc/os-release", "NAME=Bottlerocket\nID=bottlerocket\n", "Bottlerocket"},
      Case{"kubeadm", "/usr/lib/os-release", "ID=\"talos\"\n", "Talos: it has no systemd"},
      Case{"generic", "/etc/systemd/system/kubelet.service", "", "found no kubelet"},
      Case{"generic", "/etc/systemd/system/kubelet.service", "ExecStart=/opt/start.sh\n",
           "through /opt/start.sh"},
      Case{"kubeadm", "/var/lib/kubelet/config.yaml", "a: [\n", "/var/lib/kubelet/config.yaml:"},
      Case{"kubeadm", "/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--registry-qps=\x1b[2J",
           "--registry-qps: registryPullQPS must be a whole number"},
      Case{"kubeadm", "/etc/pulld/config.d/a.yaml", pulld_yaml("registryBurts: 1\n"), "a.yaml:3"},
      Case{"kubeadm", containerd_config, "version = 2\n[plugins\n", "config.toml:2"},
      Case{"k3s", "/etc/systemd/system/k3s-agent.service",
           "ExecStart=/bin/k3s agent --kubelet-arg image-service-endpoint=unix:///a.sock\n",
           "the flag --image-service-endpoint comes after"},
      Case{"kubeadm", "/var/lib/pulld-setup/journal.json", "{\"version\": 1", "is damaged"},
      Case{"kubeadm", "/var/lib/pulld-setup/journal.json", "{\"version\": 2}", "another version"});
  FakeNode node{flavour};
  node.write(path, text);
  const auto before = node.snapshot();
  const Output output = node.setup();
  CHECK(output.status == 1);
  CHECK_THAT(output.err, contains(cause));
  CHECK(output.err.find('\x1b') == std::string::npos);
  CHECK(node.snapshot() == before);
}

TEST_CASE("--mode and --metrics-address are kept by later runs") {
  FakeNode node{"generic"};
  node.set_up({.mode = Mode::automatic, .metrics_address = ":9000"});
  node.set_up();
  CHECK(node.pulld().scheduling.adaptive);
  CHECK(node.pulld().scheduling.max_parallel == 4);  // The kubelet's ceiling.
  CHECK(node.pulld().metrics_address == config::HostPort{"", 9000});

  node.set_up({.mode = Mode::serial, .metrics_address = ""});
  CHECK_FALSE(node.pulld().scheduling.adaptive);
  CHECK(node.pulld().scheduling.max_parallel == 1);
  CHECK_FALSE(node.pulld().metrics_address);

  node.set_up({.mode = Mode::parallel});
  CHECK(node.pulld().scheduling.max_parallel == 4);  // The stock kubelet's, not the hand-over's.
  CHECK_THAT(node.setup({.metrics_address = "x\"\nlogLevel: debug"}).err,
             contains("metricsBindAddress"));
}

TEST_CASE("the kubelet's limits do not override what the operator told pulld") {
  FakeNode node;
  node.append("/etc/pulld/config.yaml", "registryPullQPS: 20\nmaxParallelImagePulls: 6\n");
  node.set_up();
  CHECK(node.pulld().scheduling.rate.qps == 20);
  CHECK(node.pulld().scheduling.adaptive);
  CHECK(node.pulld().scheduling.max_parallel == 6);

  node.write("/etc/pulld/config.d/50-site.yaml", pulld_yaml("serializeImagePulls: false\n"));
  CHECK_THAT(node.set_up({.mode = Mode::serial}),
             contains("50-site.yaml sets serializeImagePulls too, and wins"));
}

TEST_CASE("the kubelet's limits do not contradict a later file of the operator's") {
  const auto [flavour, mode, line, limit] = GENERATE(table<std::string, Mode, std::string, int>(
      {{"kubeadm", Mode::observe, "maxParallelImagePulls: 5", 5},
       {"generic", Mode::automatic, "serializeImagePulls: true", 1}}));
  FakeNode node{flavour};
  node.write("/etc/pulld/config.d/50-site.yaml", pulld_yaml(line));
  node.set_up({.mode = mode});
  CHECK(node.pulld().scheduling.max_parallel == limit);
}

TEST_CASE("setup reads exactly the drop-ins that pulld reads") {
  FakeNode node;
  node.write("/etc/pulld/config.d/20-rate.yml", pulld_yaml("registryPullQPS: 20\n"));
  node.write("/etc/pulld/config.d/site/burst.conf", pulld_yaml("registryBurst: 30\n"));
  for (const std::string name : {".20-rate.yaml", ".git/a.json", "a.yaml.bak"}) {
    node.write("/etc/pulld/config.d/" + name, "broken: [");
  }
  node.set_up();
  CHECK(node.pulld().scheduling.rate.qps == 20);
  CHECK(node.pulld().scheduling.rate.burst == 30);
}

TEST_CASE("a later edit of the main file takes effect, or doctor says why not") {
  FakeNode node;
  node.set_up({.mode = Mode::automatic, .restart_kubelet = true});
  node.append("/etc/pulld/config.yaml",
              "registryPullQPS: 20\nregistryBurst: 30\nmaxParallelImagePulls: 6\n");
  CHECK(node.pulld().scheduling.rate.qps == 20);
  CHECK(node.pulld().scheduling.rate.burst == 30);
  CHECK(node.pulld().scheduling.max_parallel == 6);
  CHECK_THAT(node.doctor().out, contains("Nothing is wrong"));

  node.write("/etc/pulld/config.yaml", pulld_yaml("serializeImagePulls: true\n"));
  const std::string hidden =
      "10-setup.yaml overrides serializeImagePulls of /etc/pulld/config.yaml";
  CHECK_THAT(node.doctor().out, contains(hidden));
  CHECK_THAT(node.set_up(), contains(hidden));
}

TEST_CASE("only a runtime socket that the operator named takes an image proxy out of the chain") {
  FakeNode node;
  node.append("/var/lib/kubelet/config.yaml", "imageServiceEndpoint: unix:///run/soci.sock\n");
  node.append("/etc/pulld/config.yaml", "containerRuntimeEndpoint: ''\n");
  CHECK_THAT(node.set_up({.restart_kubelet = true}), contains("which pulld calls in turn"));
  CHECK(node.pulld().runtime_socket == "/run/soci.sock");

  node.live = false;
  node.write("/etc/pulld/config.yaml", pulld_yaml("containerRuntimeEndpoint: /run/other.sock\n"));
  CHECK_THAT(node.set_up(), contains("/run/soci.sock, which pulld bypasses"));
  CHECK(node.pulld().runtime_socket == "/run/other.sock");
}

TEST_CASE("an image that lacks pulld is pointed out") {
  FakeNode node;
  node.live = false;
  const std::string missing = "pulld is not installed in this image";
  CHECK_THAT(node.set_up() + node.doctor().out, !contains(missing));
  node.remove("/lib/systemd/system/pulld.socket");
  CHECK_THAT(node.set_up(), contains(missing));
  CHECK_THAT(node.doctor().out, contains(missing));
}

TEST_CASE("a quoted value in an environment file may span lines") {
  FakeNode node;
  node.write("/etc/default/kubelet",
             GENERATE("KUBELET_EXTRA_ARGS=\"--v=2\n  --registry-qps=12\n\"\nOTHER=1\n",
                      "KUBELET_EXTRA_ARGS='--v=2\n--registry-qps=12'",
                      "KUBELET_EXTRA_ARGS=\"--v=2 \\\n--registry-qps=12\"\n",
                      "KUBELET_EXTRA_ARGS=\"--v=2\n--registry-qps=12\n"));
  node.set_up();
  CHECK(node.pulld().scheduling.rate.qps == 12);
  check_handed_over(node);
}

TEST_CASE("k3s and RKE2: the environment may move the config file and the data") {
  const auto [product, prefix] = GENERATE(table<std::string, std::string>({
      {"k3s", "K3S_"},
      {"rke2", "RKE2_"},
  }));
  FakeNode node{product};
  node.write("/etc/systemd/system/" + product + "-agent.service.d/env.conf",
             "[Service]\nEnvironmentFile=-/etc/default/%N\n");
  node.write("/etc/default/" + product + "-agent",
             prefix + "CONFIG_FILE='/etc/own.yaml'\n" + prefix + "DATA_DIR=/data\n");
  node.write("/etc/own.yaml", "kubelet-arg: [registry-qps=33]\n");
  node.write("/data/agent/etc/kubelet.conf.d/00-defaults.conf", kubelet_yaml(""));
  node.set_up();
  CHECK(node.pulld().scheduling.rate.qps == 33);
  CHECK(node.has("/etc/own.yaml.d/zz-pulld.yaml"));
  CHECK(node.has("/data/agent/etc/kubelet.conf.d/99-pulld.conf"));
}

TEST_CASE("a socket path with awkward characters reaches the kubelet as it is") {
  FakeNode node{GENERATE("aks", "k3s", "kubeadm")};
  node.append("/etc/pulld/config.yaml", R"(listenEndpoint: 'unix:///run/a b/$X%n"#.sock')");
  node.set_up();
  CHECK(node.kubelet().image_endpoint.value == R"(unix:///run/a b/$X%n"#.sock)");
  CHECK(setup::unit_quote(R"(a b/$X%n")") == R"("a b/$$X%%n\"")");
}

}  // namespace
}  // namespace pulld::test
