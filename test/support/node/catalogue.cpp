#include "support/node/catalogue.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>

namespace pulld::test {
namespace {

constexpr auto index_type = "application/vnd.oci.image.index.v1+json";
constexpr auto manifest_type = "application/vnd.oci.image.manifest.v1+json";
constexpr auto config_type = "application/vnd.oci.image.config.v1+json";
constexpr auto layer_type = "application/vnd.oci.image.layer.v1.tar+gzip";

// containerd translates the kernel's names for architectures to Go's.
std::string platform_fields(const std::string& os) {
  utsname system{};
  ::uname(&system);
  return fmt::format(R"("os":"{}","architecture":"{}")", os, system.machine);
}

std::string descriptor(const Blob& blob, const std::string& os = {}) {
  return fmt::format(R"({{"mediaType":"{}","digest":"{}","size":{}{}}})", blob.media_type,
                     blob.digest, blob.bytes.size(),
                     os.empty() ? "" : R"(,"platform":{)" + platform_fields(os) + "}");
}

}  // namespace

std::vector<LayerSpec> own_layers(const std::string& image, Bytes size, int count) {
  std::vector<LayerSpec> layers;
  layers.reserve(count);
  for (int i = 0; i < count; ++i) {
    layers.push_back({.name = fmt::format("{}#{}", image, i), .size = size / count});
  }
  return layers;
}

BuiltImage Catalogue::build(const ImageContent& content) {
  BuiltImage image = build_for("linux", content);
  if (!content.multi_platform) return image;
  const BuiltImage other = build_for("freebsd", {.layers = own_layers(image.id, 4 * megabyte)});
  std::vector manifests{descriptor(*other.root, "freebsd"), descriptor(*image.root, "linux")};
  if (!content.second_manifest.empty()) {
    const BuiltImage second = build_for("linux", {.layers = content.second_manifest});
    manifests.push_back(descriptor(*second.root, "linux"));
  }
  image.root =
      &store(index_type, fmt::format(R"({{"schemaVersion":2,"mediaType":"{}","manifests":[{}]}})",
                                     index_type, fmt::join(manifests, ",")));
  return image;
}

const Blob* Catalogue::find(const std::string& digest) const {
  const auto found = blobs_.find(digest);
  return found == blobs_.end() ? nullptr : &found->second;
}

const Blob& Catalogue::store(std::string media_type, std::string bytes, bool payload) {
  const std::string digest = digest_of(bytes);
  return blobs_.emplace(digest, Blob{std::move(media_type), digest, std::move(bytes), payload})
      .first->second;
}

BuiltImage Catalogue::build_for(const std::string& os, const ImageContent& content) {
  BuiltImage image;
  std::vector<std::string> descriptors;
  std::vector<std::string> diff_ids;
  const auto add = [&](Layer layer, bool payload) {
    const Blob& blob = store(layer_type, std::move(layer.gzipped_tar), payload);
    descriptors.push_back(descriptor(blob));
    diff_ids.push_back('"' + layer.diff_id + '"');
    if (payload) image.payload_bytes += std::ssize(blob.bytes);
  };
  if (content.runnable) add(make_busybox_layer(), false);
  for (const auto& spec : content.layers) add(make_layer(spec), true);

  const Blob& config =
      store(config_type, fmt::format(R"({{{},"config":{{"Cmd":["/busybox","sleep","inf"]}},)"
                                     R"("rootfs":{{"type":"layers","diff_ids":[{}]}}}})",
                                     platform_fields(os), fmt::join(diff_ids, ",")));
  image.id = config.digest;
  image.root = &store(manifest_type,
                      fmt::format(R"({{"schemaVersion":2,"mediaType":"{}","config":{},)"
                                  R"("layers":[{}]}})",
                                  manifest_type, descriptor(config), fmt::join(descriptors, ",")));
  return image;
}

}  // namespace pulld::test
