#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/cluster/worker.hpp"

namespace pulld::test {

// What the secret "login" of each case's own namespace holds, and the private images ask for.
inline const std::string team_login = "team:correct-horse";
// What the node's credential provider gives for images whose name starts with "cloud/".
inline const std::string node_login = "node:battery-staple";

// One case's share of a cluster that the first case starts and the later ones inherit: two
// namespaces, and images that no other case has. The kubelet pulls through pulld, pulld-watch runs,
// and the kubelet verifies a pod's right to an image, as it does by default from Kubernetes 1.35.
class Rig {
 public:
  // `config` is pulld's, for this case.
  explicit Rig(const std::string& config = "serializeImagePulls: auto\n");
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  // Deletes the case's pods, and shows the logs if an exception has ended it.
  ~Rig();

  void reconfigure(const std::string& config);

  // Returns the image's name in the registry, which the rest of this class takes.
  std::string add_image(const std::string& stem, Bytes size, const std::string& login = {});
  // A pod of `home` with one container, and the secret.
  [[nodiscard]] PodSpec pod(const std::string& name, const std::string& image) const;
  // The same after an init container that runs until release_init(). Until then the kubelet asks
  // for no other image, so only a fetch ahead can bring it.
  [[nodiscard]] PodSpec held_pod(const std::string& name, const std::string& image) const;
  void release_init() { init_latch_ = Descriptor{}; }

  // Creates a held pod with a new image, and returns once that is fetched. By then pulld has also
  // heard of every earlier pod.
  void fetch_for_new_pod();

  // Until both of its layers are on their way.
  void await_download(const std::string& image) const;
  // Until pulld's history has a pull of the image with this result.
  void await_result(const std::string& image, const std::string& result = "success");
  // The images of pulld's successful pulls, in the order of their ends.
  [[nodiscard]] std::vector<std::string> pulled_images();
  [[nodiscard]] bool is_being_pulled(const std::string& image);

  [[nodiscard]] bool runs(const PodName& pod, const std::string& container = "main-0");
  [[nodiscard]] bool starts(const PodName& pod, const std::string& container = "main-0");
  // Waits for an event with this reason, and returns its message.
  std::string await_event(const PodName& pod, const std::string& reason) const;
  // The reasons and messages of the pod's events, a line each.
  [[nodiscard]] std::string events_text(const PodName& pod) const;

  // By name or by ID.
  [[nodiscard]] bool containerd_has(const std::string& image);
  [[nodiscard]] bool pulld_shows(const std::string& image);
  // While this stays the same, no byte of the image is downloaded again.
  [[nodiscard]] int layer_requests(const std::string& image) const;

  Registry& registry;
  Cluster& cluster;
  Worker& node;
  Pulld& pulld;
  const std::string home;       // A namespace with the secret.
  const std::string elsewhere;  // A namespace without.

 private:
  struct Site;
  static Site& site();

  Descriptor init_latch_ = listen_tcp();
  int new_pods_ = 0;
};

}  // namespace pulld::test
