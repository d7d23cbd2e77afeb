#pragma once

#include <optional>
#include <string>

#include "pulld/base/redact.hpp"
#include "pulld/config/rules.hpp"
#include "pulld/image/reference.hpp"

namespace pulld::engine {

// What pulld reads of a PullImageRequest. The runtime gets the original bytes, never these.
struct PullRequest {
  std::string image;                          // As written.
  std::optional<image::Reference> reference;  // Empty if the name does not parse.
  std::string user_specified_image;
  std::string pod_name;
  std::string pod_uid;
  config::Pod pod;
  Credentials credentials;
  // All else that can change the outcome on any runtime, in an unambiguous encoding: the whole
  // AuthConfig, the runtime handler, and fields that we do not know.
  std::string variant;
};

// Empty if the bytes are no protobuf message of that shape.
std::optional<PullRequest> parse_pull_request(const std::string& bytes);

// Requests with equal keys have the same outcome. The key holds credentials. CRI-O resolves short
// names its own way and has signature policies by namespace, so only on containerd is the name
// normalised and the namespace left out.
std::string merge_key(const PullRequest& request, bool on_containerd);

struct Login {
  std::string username;
  std::string password;
  bool from_pod_secret = false;
};

// A PullImageRequest as the kubelet would make it. `sandbox` is a PodSandboxConfig, or empty.
std::string make_pull_request(const std::string& image, const std::string& sandbox = {},
                              const Login* login = nullptr);
std::string without_sandbox(const std::string& request);

}  // namespace pulld::engine
