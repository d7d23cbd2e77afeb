// What a registry sends gives nothing, or digests and sizes within the limits.
#include "fuzzer.hpp"
#include "pulld/base/limits.hpp"
#include "pulld/image/manifest.hpp"
#include "pulld/image/reference.hpp"

using namespace pulld;

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const std::string& listed : image::parse_index(fuzz::as_text(data, size))) {
    assert(image::is_digest(listed));
  }
  const auto manifest = image::parse_manifest(fuzz::as_text(data, size));
  if (!manifest) return 0;
  assert(image::is_digest(manifest->config_digest));
  Bytes total = 0;
  for (const image::Layer& layer : manifest->layers) {
    assert(image::is_digest(layer.digest) && layer.size >= 0);
    total += layer.size;
  }
  assert(total <= limits::image_bytes);
  return 0;
}
