#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/base/units.hpp"

namespace pulld::image {

struct Layer {
  std::string digest;
  Bytes size = 0;

  bool operator==(const Layer&) const = default;
};

struct Manifest {
  std::string config_digest;
  std::vector<Layer> layers;  // Base first; a digest may repeat. The sizes' sum fits in Bytes.

  bool operator==(const Manifest&) const = default;
};

// Reads an OCI or Docker schema 2 image manifest. Empty for an index, an image config, anything
// malformed, and anything past the limits on size, nesting and layers.
std::optional<Manifest> parse_manifest(std::string_view json);

// The digests of the manifests in an OCI index or a Docker manifest list. Empty for anything else.
std::set<std::string> parse_index(std::string_view json);

}  // namespace pulld::image
