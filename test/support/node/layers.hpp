#pragma once

#include <string>
#include <string_view>

#include "pulld/base/units.hpp"

namespace pulld::test {

inline constexpr Bytes megabyte = 1'000'000;

// Equal specs give equal bytes, so images share a layer by naming it alike.
struct LayerSpec {
  std::string name;
  Bytes size = 0;  // Of its files together.
  // One file is noise and stays uncompressed, so that it costs the link and little else. Several
  // are text, which gzip shrinks to about a third.
  int files = 1;
};

struct Layer {
  std::string gzipped_tar;
  std::string diff_id;
};

Layer make_layer(const LayerSpec& spec);

// Holds the host's static busybox as /busybox.
Layer make_busybox_layer();

std::string gzip(std::string_view bytes, int level);

// "sha256:" and 64 hex digits.
std::string digest_of(std::string_view bytes);

std::string base64(std::string_view bytes);

}  // namespace pulld::test
