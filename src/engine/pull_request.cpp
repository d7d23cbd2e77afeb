#include "pull_request.hpp"

#include <string_view>
#include <utility>

#include "proto/cri.pb.h"

namespace pulld::engine {
namespace {

using Pairs = google::protobuf::RepeatedPtrField<cri::Pair>;

// Picks containerd's snapshotter.
constexpr std::string_view handler_annotation = "io.containerd.cri.runtime-handler";

// With its length in front, so that no two lists of parts give the same text.
void append(std::string& key, std::string_view part) {
  key += std::to_string(part.size());
  key += ':';
  key += part;
}

// Of two entries with one key the last counts, as in a protobuf map.
config::StringMap to_map(const Pairs& pairs) {
  config::StringMap map;
  for (const cri::Pair& pair : pairs) map.insert_or_assign(pair.key(), pair.value());
  return map;
}

// What is left when all that we know is taken away. A later CRI may give it any meaning.
std::string unknown_fields(cri::PullImageRequest request) {
  request.clear_auth();
  request.clear_sandbox_config();
  cri::ImageSpec& spec = *request.mutable_image();
  spec.clear_image();
  spec.clear_annotations();
  spec.clear_user_specified_image();
  spec.clear_runtime_handler();
  return request.SerializeAsString();
}

std::string variant_of(cri::PullImageRequest request, const config::Pod& pod) {
  std::string variant;
  // With no AuthConfig containerd falls back to its own credentials; with an empty one it does not.
  append(variant, request.has_auth() ? "auth" : "");
  append(variant, request.auth().SerializeAsString());

  const cri::ImageSpec& spec = request.image();
  append(variant, spec.runtime_handler());
  // containerd heeds the handler only when there is a sandbox.
  append(variant, !spec.runtime_handler().empty() && request.has_sandbox_config() ? "pod" : "");
  const auto annotation = pod.annotations.find(std::string{handler_annotation});
  append(variant, annotation == pod.annotations.end() ? "" : "=" + annotation->second);

  append(variant, unknown_fields(std::move(request)));
  return variant;
}

}  // namespace

std::optional<PullRequest> parse_pull_request(const std::string& bytes) {
  cri::PullImageRequest request;
  if (!request.ParseFromString(bytes)) return std::nullopt;
  const cri::PodSandboxConfig& sandbox = request.sandbox_config();
  const cri::AuthConfig& auth = request.auth();
  PullRequest parsed{.image = request.image().image(),
                     .reference = image::parse_reference(request.image().image()),
                     .user_specified_image = request.image().user_specified_image(),
                     .pod_name = sandbox.metadata().name(),
                     .pod_uid = sandbox.metadata().uid(),
                     .pod = {.namespace_name = sandbox.metadata().pod_namespace(),
                             .labels = to_map(sandbox.labels()),
                             .annotations = to_map(sandbox.annotations())},
                     .credentials = {.username = auth.username(),
                                     .password = auth.password(),
                                     .auth = auth.auth(),
                                     .identity_token = auth.identity_token(),
                                     .registry_token = auth.registry_token(),
                                     .login_in_name = login_in(request.image().image())}};
  parsed.variant = variant_of(std::move(request), parsed.pod);
  return parsed;
}

std::string merge_key(const PullRequest& request, bool on_containerd) {
  std::string key;
  if (on_containerd && request.reference) {
    append(key, "normalised");
    append(key, request.reference->name);
  } else {
    append(key, "as written");
    append(key, request.image);
    append(key, request.user_specified_image);
    append(key, request.pod.namespace_name);
  }
  return key + request.variant;
}

std::string make_pull_request(const std::string& image, const std::string& sandbox,
                              const Login* login) {
  cri::PullImageRequest request;
  request.mutable_image()->set_image(image);
  if (!sandbox.empty()) request.mutable_sandbox_config()->ParseFromString(sandbox);
  if (login != nullptr) {
    request.mutable_auth()->set_username(login->username);
    request.mutable_auth()->set_password(login->password);
  }
  return request.SerializeAsString();
}

std::string without_sandbox(const std::string& request) {
  cri::PullImageRequest parsed;
  parsed.ParseFromString(request);
  parsed.clear_sandbox_config();
  return parsed.SerializeAsString();
}

}  // namespace pulld::engine
