#include "support/cluster/worker.hpp"

#include <fmt/core.h>

#include <map>

#include "support/wire.hpp"

namespace pulld::test {
namespace {

constexpr auto provider_template = R"(apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
- name: provider
  apiVersion: credentialprovider.kubelet.k8s.io/v1
  matchImages: ["{}"]
  defaultCacheDuration: 0s
)";

}  // namespace

Worker::Worker(const Cluster& cluster)
    : cluster_{cluster}, shared_flags_{"--kubeconfig", cluster.node_kubeconfig()} {}

Worker::~Worker() {
  keep_log(watch_log_file());
}

void Worker::install_credential_provider(const std::string& match, const std::string& script) {
  const Path config = dir() / "providers.yaml";
  const Path program = dir() / "providers/provider";
  write_file(config, fmt::format(fmt::runtime(provider_template), match));
  write_file(program, "#!/bin/sh\n" + script);
  std::filesystem::permissions(program, std::filesystem::perms::owner_all);
  shared_flags_.insert(shared_flags_.end(),
                       {"--image-credential-provider-config", config,
                        "--image-credential-provider-bin-dir", program.parent_path()});
}

void Worker::join(const std::string& config) {
  // An earlier worker of this cluster has left its object behind.
  if (cluster_.has_node()) cluster_.delete_node();
  const Path file = dir() / "kubelet.yaml";
  write_file(file, kubelet_config() + config);
  std::vector<std::string> flags = shared_flags_;
  flags.insert(flags.end(), {"--config", file});
  start_kubelet_with(flags);
  wait_for("the node to register", [this] { return cluster_.has_node(); });
}

void Worker::start_watch() {
  // $HOME and the current folder are among the places of the node's Docker config.
  Command command{.argv = {built_program("pulld-watch"), "--node-name", node_name, "--endpoint",
                           pulld().endpoint(), "--root-dir", dir() / "kubelet"},
                  .env = {{"HOME", dir()}, {"NOTIFY_SOCKET", {}}, {"JOURNAL_STREAM", {}}},
                  .directory = dir(),
                  .log = watch_log_file()};
  command.argv.insert(command.argv.end(), shared_flags_.begin(), shared_flags_.end());
  watch_.emplace(command);
}

bool Worker::is_watched() {
  constexpr int watch_connected = 13;
  constexpr int watch_problem = 14;
  const Reply status =
      pulld().client().call("/pulld.admin.v1.Admin/Status", wire::integer_field(1, 1));
  const std::string daemon = wire::get(status.body(), 1);
  return wire::get_integer(daemon, watch_connected) == 1 &&
         wire::get(daemon, watch_problem).empty();
}

std::set<std::string> Worker::running_containers() {
  constexpr int labels_field = 8;
  const std::string only_running = wire::field(1, wire::field(2, wire::integer_field(1, 1)));
  const Reply reply = runtime().call("/runtime.v1.RuntimeService/ListContainers", only_running);
  std::set<std::string> names;
  for (const auto& container : wire::all(reply.body(), 1)) {
    std::map<std::string, std::string> labels;
    for (const auto& label : wire::all(container, labels_field)) {
      labels[wire::get(label, 1)] = wire::get(label, 2);
    }
    names.insert(fmt::format("{}/{}/{}", labels["io.kubernetes.pod.namespace"],
                             labels["io.kubernetes.pod.name"],
                             labels["io.kubernetes.container.name"]));
  }
  return names;
}

}  // namespace pulld::test
