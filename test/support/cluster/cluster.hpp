#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/cluster/control_plane.hpp"

namespace pulld::test {

struct PodName {
  std::string name;
  std::string pod_namespace = "default";
};

struct InitContainer {
  std::string image;
  std::string script = "true";  // For busybox's shell.
};

// Its images must be runnable. Its containers are init-0, init-1 and so on, then main-0 and so on.
struct PodSpec {
  std::string name;
  std::string pod_namespace = "default";
  std::vector<InitContainer> init;
  std::vector<std::string> images;
  std::string pull_policy = "IfNotPresent";  // Of `images`.
  std::string pull_secret;
  std::string priority_class;
  std::string config_map;  // The pod mounts it, and so waits until it exists.
  std::map<std::string, std::string> node_selector;
};

struct PodEvent {
  std::string reason;
  std::string message;
};

// The objects that tests need in a cluster. Every call throws if the API server refuses it.
class Cluster : public ControlPlane {
 public:
  using ControlPlane::ControlPlane;

  void create_namespace(const std::string& name) const;
  void create_priority_class(const std::string& name, int value) const;
  void create_config_map(const std::string& in_namespace, const std::string& name) const;
  // `login` is "user:password". Returns once the node may read the secret.
  void create_pull_secret(const std::string& in_namespace, const std::string& name,
                          const std::string& registry_host, const std::string& login) const;

  // Binds the pod to the node, as a scheduler would.
  PodName create_pod(const PodSpec& spec) const;
  void label_pod(const PodName& pod, const std::string& key, const std::string& value) const;
  // As kubectl does by default: the pod stays until the kubelet has stopped it.
  void delete_pod(const PodName& pod) const;
  // Of the whole namespace, without waiting for the kubelet.
  void force_delete_pods(const std::string& in_namespace) const;

  [[nodiscard]] bool has_pod(const PodName& pod) const;
  [[nodiscard]] bool has_node() const;
  void delete_node() const;
  [[nodiscard]] std::string phase_of(const PodName& pod) const;
  [[nodiscard]] std::vector<PodEvent> events_of(const PodName& pod) const;

  // How often the node's credentials were used by a program other than the kubelet, by verb and
  // resource, as in "watch pods".
  [[nodiscard]] std::map<std::string, int> requests_beside_kubelet() const;

 private:
  std::string must(const HttpsRequest& request) const;
  void let_node_read_secret(const std::string& in_namespace, const std::string& name) const;
  [[nodiscard]] bool exists(const std::string& target) const;
};

}  // namespace pulld::test
