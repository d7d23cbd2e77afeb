#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/cluster/https.hpp"
#include "support/process.hpp"

namespace pulld::test {

// The name that a Node's kubelet goes by.
inline const std::string node_name = "node";

// As have_kubelet(), with what a ControlPlane needs.
[[nodiscard]] bool have_cluster(const std::string& purpose);

// A real etcd and kube-apiserver, with the Node authorizer and NodeRestriction. No scheduler and
// no controller runs until it is asked for. It needs isolate(), and there can be only one at a
// time.
class ControlPlane {
 public:
  // Service accounts need the controller that makes them.
  enum class ServiceAccounts { off, on };

  explicit ControlPlane(ServiceAccounts service_accounts = ServiceAccounts::off);
  ControlPlane(const ControlPlane&) = delete;
  ControlPlane& operator=(const ControlPlane&) = delete;
  ~ControlPlane();

  // Returns once it is ready.
  void start_api_server();
  void kill_api_server() { api_server_.reset(); }

  // The names are those of kube-controller-manager's --controllers, between commas.
  void start_controllers(const std::string& names);
  void start_scheduler();

  // A pod in the host's network reaches it as the service "kubernetes", without a kube-proxy.
  static constexpr int port = 443;
  [[nodiscard]] Path authority() const { return dir_ / "server.crt"; }
  [[nodiscard]] Path admin_kubeconfig() const { return dir_ / "admin.conf"; }

  // In kubeadm's form: the certificate and its key are in one file behind a symbolic link.
  [[nodiscard]] Path node_kubeconfig() const { return dir_ / "kubelet.conf"; }
  // Replaces the node's certificate. Once it is started again, the API server refuses the old one.
  void rotate_node_certificate();

  // These two act as the cluster's administrator. kubectl() throws if the command fails.
  [[nodiscard]] HttpResponse ask(const HttpsRequest& request) const;
  [[nodiscard]] std::string kubectl(const std::vector<std::string>& arguments) const;

  // A line of JSON for each request that was made with the node's credentials.
  [[nodiscard]] std::string audit_log() const { return read_file(dir_ / "audit.log"); }

 private:
  void self_sign(const std::string& name, const std::string& subject) const;
  void write_kubeconfig(const Path& file, const std::string& user) const;

  TempDir dir_;
  ServiceAccounts service_accounts_;
  int node_certificates_ = 0;
  std::optional<Process> etcd_;
  std::optional<Process> api_server_;
  std::optional<Process> controllers_;
  std::optional<Process> scheduler_;
};

}  // namespace pulld::test
