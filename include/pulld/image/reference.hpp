#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pulld::image {

inline constexpr std::string_view docker_hub = "docker.io";

// An image's name, completed as containerd completes it. Exactly one of tag and digest is set.
struct Reference {
  std::string registry;    // "docker.io", "localhost:5000"; see normalise_registry.
  std::string repository;  // "library/nginx"
  std::string tag;         // A tag beside a digest is dropped: the runtime ignores it.
  std::string digest;      // "sha256:..."
  // "docker.io/library/nginx:latest". The host keeps its letter case, as in the runtime's store.
  std::string name;

  bool operator==(const Reference&) const = default;
};

// Empty for anything outside the grammar of distribution/reference, a bare image id included.
std::optional<Reference> parse_reference(std::string_view text);

// Whether the name leaves its registry to the runtime, as "nginx" and "bitnami/redis" do.
bool is_short_name(std::string_view text);

// "host[:port]" as the runtime's mirrors and credentials name it: lower case, and docker.io for
// index.docker.io. Empty if the text is no host.
std::optional<std::string> normalise_registry(std::string_view host);

// One name for all the normalised registries that lead to one server without asking DNS. It is
// docker.io for Docker Hub's hosts, an IP address has its usual form, and port 443 is left out.
std::string canonical_registry(std::string_view registry);

bool is_digest(std::string_view text);

}  // namespace pulld::image
