#include "support/node/node.hpp"

#include <fmt/core.h>
#include <sys/mount.h>

#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "support/descriptor.hpp"
#include "support/net.hpp"
#include "support/node/isolate.hpp"
#include "support/wire.hpp"

namespace pulld::test {
namespace {

// Version 2 is the one format that both containerd 1.6 and 2.x read.
constexpr auto containerd_template = R"(version = 2
root = "{storage}"
state = "{dir}/state"

[grpc]
address = "{socket}"

[plugins."io.containerd.internal.v1.opt"]
path = "{dir}/opt"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
# A CI runner may itself be a container, which is allowed neither.
disable_apparmor = true
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
conf_dir = "{dir}/cni"

[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "{hosts}"

{extra}
)";

// It opens no port, and leaves the machine's cgroups, iptables and OOM scores alone.
constexpr auto kubelet_template = R"(apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://{socket}
staticPodPath: {dir}/manifests
volumePluginDir: {dir}/volume-plugins
enableServer: false
healthzPort: 0
readOnlyPort: 0
authentication:
  webhook:
    enabled: false
authorization:
  mode: AlwaysAllow
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
makeIPTablesUtilChains: false
oomScoreAdj: 0
failSwapOn: false
resolvConf: ""
)";

constexpr auto pod_template = R"(apiVersion: v1
kind: Pod
metadata:
  name: {name}
  namespace: {namespace}
spec:
  hostNetwork: true
  terminationGracePeriodSeconds: 0
  containers:
    - name: {name}
      image: "{image}"
)";

void mount_tmpfs(const Path& folder, Bytes size) {
  std::filesystem::create_directories(folder);
  checked(::mount("tmpfs", folder.c_str(), "tmpfs", 0, fmt::format("size={}", size).c_str()),
          "mount " + folder.string());
}

}  // namespace

void keep_log(const Path& log) {
  if (const char* folder = std::getenv("PULLD_LOGS")) {
    std::ofstream{folder / log.filename(), std::ios::app} << read_file(log);
  }
}

void wait_until_up(Process& server, const Path& log, const std::function<bool()>& up) {
  if (!eventually([&] { return !server.running() || up(); }) || !server.running()) {
    throw std::runtime_error(log.stem().string() + " did not come up:\n" + tail(log));
  }
}

Node::Node(const NodeOptions& options) : runtime_{runtime_socket()} {
  if (!isolated()) throw std::logic_error("a Node needs private namespaces: see isolate()");
  // As a mount of its own, it takes the containers' mounts along when it is detached.
  mount_tmpfs(dir(), 4 * gibibyte);
  if (!options.storage_parent.empty()) {
    storage_.emplace(options.storage_parent);
  } else {
    mount_tmpfs(storage_dir(), options.storage_bytes);
  }
  std::filesystem::create_directory(dir_ / "manifests");
  trust(pause_registry_.host());
  write_containerd_config(options.containerd_toml);
  start_containerd();
}

Node::~Node() {
  keep_logs();
  kubelet_.reset();
  pulld_.reset();
  containerd_.reset();
  if (kubelet_starts_ > 0) remove_containers();
  ::umount2(dir().c_str(), MNT_DETACH);
}

void Node::keep_logs() {
  keep_log(dir_ / "containerd.log");
  keep_log(dir_ / "kubelet.log");
  if (pulld_) keep_log(pulld_->log_file());
}

void Node::trust(const std::string& host) {
  // containerd 1.6 refuses a file without a host table.
  write_file(hosts_dir() / host / "hosts.toml",
             fmt::format("server = \"http://{}\"\n[host]\n", host));
}

void Node::write_containerd_config(const std::string& extra) {
  write_file(containerd_config(),
             fmt::format(fmt::runtime(containerd_template), fmt::arg("dir", dir().string()),
                         fmt::arg("storage", storage_dir().string()),
                         fmt::arg("socket", runtime_socket().string()),
                         fmt::arg("pause", pause_registry_.reference("pause")),
                         fmt::arg("hosts", hosts_dir().string()), fmt::arg("extra", extra)));
}

void Node::start_containerd() {
  const Path log = dir_ / "containerd.log";
  containerd_.emplace(Command{.argv = {"containerd", "--config", containerd_config()}, .log = log});
  wait_until_up(*containerd_, log,
                [this] { return connect_unix(runtime_socket()) && runtime_.answers(); });
}

void Node::stop_containerd(int signal_number) {
  if (containerd_) containerd_->stop(signal_number);
}

std::string Node::ask_containerd(const std::string& method, const std::string& request) {
  return runtime_
      .call("/containerd.services." + method, request,
            {.metadata = {{"containerd-namespace", "k8s.io"}}})
      .body();
}

std::string Node::containerd_version() {
  const std::string version = wire::get(ask_containerd("version.v1.Version/Version"), 1);
  const auto start = version.find_first_not_of('v');
  return version.substr(start, version.find_first_not_of("0123456789.", start) - start);
}

std::set<std::string> Node::image_records() {
  std::set<std::string> names;
  for (const auto& image : wire::all(ask_containerd("images.v1.Images/List"), 1)) {
    names.insert(wire::get(image, 1));
  }
  return names;
}

std::set<std::string> Node::leases() {
  std::set<std::string> ids;
  for (const auto& lease : wire::all(ask_containerd("leases.v1.Leases/List"), 1)) {
    ids.insert(wire::get(lease, 1));
  }
  return ids;
}

void Node::create_lease(const std::string& id, const std::map<std::string, std::string>& labels) {
  ask_containerd("leases.v1.Leases/Create", wire::field(1, id) + wire::map_field(3, labels));
}

Bytes Node::partial_bytes() {
  Bytes sum = 0;
  for (const auto& status : wire::all(ask_containerd("content.v1.Content/ListStatuses"), 1)) {
    sum += static_cast<Bytes>(wire::get_integer(status, 4));
  }
  return sum;
}

Bytes Node::used_bytes() const {
  const auto space = std::filesystem::space(storage_dir());
  return static_cast<Bytes>(space.capacity - space.free);
}

// The API offers a collection only as part of a synchronous deletion.
void Node::collect_garbage() {
  create_lease("collect");
  ask_containerd("leases.v1.Leases/Delete", wire::field(1, "collect") + wire::integer_field(2, 1));
}

Pulld& Node::start_pulld(const std::string& config) {
  return pulld_.emplace(PulldOptions{.runtime_socket = runtime_socket(), .config = config});
}

std::string Node::kubelet_config() const {
  return fmt::format(fmt::runtime(kubelet_template), fmt::arg("dir", dir().string()),
                     fmt::arg("socket", runtime_socket().string()));
}

std::string Node::hand_over() {
  return fmt::format("imageServiceEndpoint: {}\nserializeImagePulls: false\nregistryPullQPS: 0\n",
                     pulld().endpoint());
}

void Node::start_kubelet(const std::string& config) {
  write_file(dir_ / "kubelet.yaml", kubelet_config() + config);
  start_kubelet_with({"--config", dir_ / "kubelet.yaml"});
}

void Node::start_kubelet_with(const std::vector<std::string>& flags) {
  const std::string pause = pause_registry_.add({.name = "pause", .content = {.runnable = true}});
  (void)runtime_.pull({.image = pause}).wait().body();
  const std::string first_pod = fmt::format("first-pod-{}", ++kubelet_starts_);
  add_pod({.name = first_pod, .image = pause});

  Command command{.argv = {"kubelet", "--hostname-override", "node", "--root-dir", dir_ / "kubelet",
                           "--cert-dir", dir_ / "pki"},
                  .log = dir_ / "kubelet.log"};
  command.argv.insert(command.argv.end(), flags.begin(), flags.end());
  kubelet_.emplace(command);
  wait_until_up(*kubelet_, command.log, [&] { return running_pods().contains(first_pod); });
}

void Node::stop_kubelet() {
  kubelet_.reset();
}

void Node::add_pod(const Pod& pod) {
  // The kubelet must not see half a file.
  const Path draft = dir_ / "pod.draft";
  write_file(draft,
             fmt::format(fmt::runtime(pod_template), fmt::arg("name", pod.name),
                         fmt::arg("namespace", pod.pod_namespace), fmt::arg("image", pod.image)));
  std::filesystem::rename(draft, dir_ / "manifests" / (pod.name + ".yaml"));
}

void Node::remove_pod(const std::string& name) {
  std::filesystem::remove(dir_ / "manifests" / (name + ".yaml"));
}

std::set<std::string> Node::running_pods() {
  constexpr int state_field = 6;
  constexpr int running = 1;
  const Reply reply = runtime_.call("/runtime.v1.RuntimeService/ListContainers");
  std::set<std::string> names;
  for (const auto& container : wire::all(reply.body(), 1)) {
    // add_pod() names the container after its pod.
    if (wire::get_integer(container, state_field) == running) {
      names.insert(wire::get(wire::get(container, 3), 1));
    }
  }
  return names;
}

}  // namespace pulld::test
