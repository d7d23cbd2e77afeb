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
// no controller runs. It needs isolate(), and there can be only one at a time.
class ControlPlane {
 public:
  ControlPlane();
  ControlPlane(const ControlPlane&) = delete;
  ControlPlane& operator=(const ControlPlane&) = delete;
  ~ControlPlane();

  // Returns once it is ready.
  void start_api_server();
  void kill_api_server() { api_server_.reset(); }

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
  int node_certificates_ = 0;
  std::optional<Process> etcd_;
  std::optional<Process> api_server_;
};

}  // namespace pulld::test
