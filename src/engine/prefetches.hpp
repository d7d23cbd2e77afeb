#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pull_host.hpp"

namespace pulld::engine {

struct NeededImage {
  std::string name;
  bool always = false;  // Its imagePullPolicy.
};

struct PodNeeds {
  std::string uid;
  std::string pod_namespace;
  std::string sandbox;              // A PodSandboxConfig, for the operator's rules.
  std::vector<NeededImage> images;  // In the order of need.
};

// Fetches each image that a pod will need, once, with each of its logins in turn.
class Prefetches {
 public:
  // What a call of the kubelet's finds done for it.
  struct Head {
    std::optional<scheduler::CallerId> caller;  // Of a prefetch that is under way.
    bool is_own = false;                        // That caller is its own pod's.
    bool fetched = false;
  };

  Prefetches(PullHost& host, runtime::Runtime& runtime) : host_{host}, runtime_{runtime} {}

  // Leaves alone the images that the pod needed before.
  void want(const PodNeeds& pod);
  // Starts nothing more for the pod's present images. Its callers are left to the engine.
  void give_up(const std::string& pod_uid);
  void forget(const std::string& pod_uid);
  // While they are disabled none runs, and those that were running start again afterwards.
  void enable(bool enabled);

  // The kubelet has asked for the image, so its prefetch must do no more.
  Head hand_over(const std::string& pod_uid, const std::string& name);

 private:
  struct Fetch;
  using FetchPtr = std::shared_ptr<Fetch>;

  void start(const FetchPtr& fetch);
  void ask_logins(const FetchPtr& fetch);
  void submit_ready(const std::string& pod_uid);
  void choose_logins(const FetchPtr& fetch);
  void submit(const FetchPtr& fetch);
  void stop(Fetch& fetch);
  [[nodiscard]] bool has_own_signature_policy(const std::string& pod_namespace) const;
  template <class Then>
  static auto unless_stopped(const FetchPtr& fetch, Then then);
  template <class Then>
  auto after_lookup(const FetchPtr& fetch, Then then);

  PullHost& host_;
  runtime::Runtime& runtime_;
  std::map<std::string, std::vector<FetchPtr>> pods_;
  bool enabled_ = false;
};

}  // namespace pulld::engine
