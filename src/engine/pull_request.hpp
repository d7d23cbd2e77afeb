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

// A PullImageRequest without credentials or pod.
std::string anonymous_pull_request(const std::string& image);

// The PullImageResponse for an image with this id.
std::string pull_response(const std::string& image_id);

}  // namespace pulld::engine
