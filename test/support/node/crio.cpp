#include "support/node/crio.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "support/cri_client.hpp"
#include "support/needs.hpp"
#include "support/net.hpp"
#include "support/node/fake_crio.hpp"

namespace pulld::test {
namespace {

constexpr auto config_template = R"([crio]
root = "/var/lib/storage"
runroot = "{dir}/state"
storage_driver = "overlay"
log_dir = "{dir}/logs"
version_file = "{dir}/version"
[crio.api]
listen = "{socket}"
[crio.runtime]
default_runtime = "runc"
cgroup_manager = "cgroupfs"
disable_hostport_mapping = true
irqbalance_config_restore_file = "disable"
namespaces_dir = "/var/lib/namespaces"
container_exits_dir = "{dir}/exits"
container_attach_socket_dir = "{dir}/attach"
hooks_dir = ["{dir}/hooks"]
[crio.runtime.runtimes.runc]
monitor_cgroup = "pod"
[crio.network]
network_dir = "{dir}/cni"
plugin_dirs = ["{dir}/cni-plugins"]
[crio.nri]
enable_nri = false
[crio.image]
signature_policy = "{dir}/policy.json"
signature_policy_dir = "{dir}/policies"
namespaced_auth_dir = "{dir}/auth"
big_files_temporary_dir = "{temporary}"
)";

// It gets mounts of its own, which go with it.
constexpr auto launcher =
    R"(mount -t tmpfs tmpfs /var/lib && mount --rbind "$1" "$2" && shift 2 && exec "$@")";

}  // namespace

Crio::Crio(const Registry& registry, const CrioOptions& options) : registry_host_{registry.host()} {
  std::filesystem::create_directories(options.temporary_dir);
  std::filesystem::create_directories(options.socket.parent_path());
  if (find_tool("crio") && find_tool("pinns")) {
    start_real(options);
  } else {
    fake_ = std::make_unique<FakeCrio>(registry_host_, options, dir_.path());
  }
}

Crio::~Crio() = default;

void Crio::start_real(const CrioOptions& options) {
  write_file(dir_ / "policy.json", R"({"default": [{"type": "insecureAcceptAnything"}]})");
  write_file(dir_ / "registries.conf", registries_conf());
  write_file(dir_ / "crio.conf",
             fmt::format(fmt::runtime(config_template), fmt::arg("dir", dir_.path().string()),
                         fmt::arg("socket", options.socket.string()),
                         fmt::arg("temporary", options.temporary_dir_name.string())));
  const Path log = dir_ / "crio.log";
  real_.emplace(Command{
      .argv = {"unshare", "--mount", "sh", "-c", launcher, "sh", options.temporary_dir,
               options.temporary_dir_name, "crio", "--config", dir_ / "crio.conf", "--config-dir",
               dir_ / "none", "--registries-conf", dir_ / "registries.conf"},
      .log = log});
  CriClient client{options.socket};
  const auto is_up = [&] { return connect_unix(options.socket) && client.answers(); };
  if (!eventually([&] { return !real_->running() || is_up(); }) || !real_->running()) {
    throw std::runtime_error("CRI-O did not come up:\n" + tail(log));
  }
}

std::string Crio::registries_conf() const {
  return fmt::format(
      "unqualified-search-registries = [\"{0}\"]\n[[registry]]\nlocation = \"{0}\"\n"
      "insecure = true\n",
      registry_host_);
}

void Crio::leave_login(const std::string& name, const std::string& login) const {
  write_file(dir_ / "auth" / login_file("default", registry_host_ + '/' + name),
             fmt::format(R"({{"auths":{{"{}":{{"auth":"{}"}}}}}})", registry_host_, base64(login)));
}

void Crio::add_strict_policy(const std::string& pod_namespace) const {
  write_file(dir_ / "policies" / (pod_namespace + ".json"), R"({"default": [{"type": "reject"}]})");
}

}  // namespace pulld::test
