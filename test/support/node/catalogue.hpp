#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/node/layers.hpp"

namespace pulld::test {

struct ImageContent {
  std::vector<LayerSpec> layers;
  // Starts with a busybox layer and sleeps when run. A node with a kubelet has that layer already.
  bool runnable = false;
  // The tag names an index, in which another platform's image comes first.
  bool multi_platform = false;
  // The index has a second manifest for the node's platform, with these layers.
  std::vector<LayerSpec> second_manifest;
};

// `size` spread evenly over layers that no other image has.
std::vector<LayerSpec> own_layers(const std::string& image, Bytes size, int count = 2);

struct Blob {
  std::string media_type;
  std::string digest;
  std::string bytes;
  bool payload = false;  // Made from a LayerSpec. Faults and gates act on these alone.
};

struct BuiltImage {
  const Blob* root = nullptr;  // The manifest or index that the tag names.
  std::string id;              // The config's digest, which PullImage answers with.
  Bytes payload_bytes = 0;
};

// Builds OCI images and keeps their blobs in memory, each at a fixed address.
class Catalogue {
 public:
  BuiltImage build(const ImageContent& content);
  [[nodiscard]] const Blob* find(const std::string& digest) const;

 private:
  const Blob& store(std::string media_type, std::string bytes, bool payload = false);
  BuiltImage build_for(const std::string& os, const ImageContent& content);

  std::map<std::string, Blob> blobs_;
};

}  // namespace pulld::test
