#include "support/node/layers.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

#include "support/files.hpp"
#include "support/needs.hpp"

namespace pulld::test {
namespace {

constexpr std::size_t tar_block = 512;

const unsigned char* unsigned_data(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

// One regular, executable file in ustar format.
void append_file(std::string& tar, const std::string& path, std::string_view content) {
  std::string header(tar_block, '\0');
  const auto put = [&header](std::size_t offset, std::string_view text) {
    header.replace(offset, text.size(), text);
  };
  put(0, path.substr(0, 99));
  put(100, "0000755");
  put(124, fmt::format("{:011o}", content.size()));
  put(148, "        ");  // The checksum counts its own field as spaces.
  put(156, "0");
  put(257, "ustar");
  put(263, "00");
  put(148, fmt::format("{:07o}", std::accumulate(header.begin(), header.end(), 0)));
  tar.append(header).append(content).append(-content.size() % tar_block, '\0');
}

Layer seal(std::string tar, int level) {
  tar.append(2 * tar_block, '\0');
  return {.gzipped_tar = gzip(tar, level), .diff_id = digest_of(tar)};
}

std::string noise(std::mt19937_64& random, Bytes size) {
  std::vector<std::uint64_t> words(size / sizeof(std::uint64_t) + 1);
  std::generate(words.begin(), words.end(), std::ref(random));
  return {reinterpret_cast<const char*>(words.data()), static_cast<std::size_t>(size)};
}

std::string text(std::mt19937_64& random, Bytes size) {
  std::array<std::string, 256> words;
  for (auto& word : words) word = fmt::format("{:x} ", random() >> 32);
  std::string bytes;
  while (std::ssize(bytes) < size) bytes += words[random() % words.size()];
  return bytes;
}

}  // namespace

std::string gzip(std::string_view bytes, int level) {
  constexpr int gzip_window = MAX_WBITS + 16;
  z_stream stream{};
  deflateInit2(&stream, level, Z_DEFLATED, gzip_window, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = unsigned_data(bytes);
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<unsigned char*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  const int result = deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (result != Z_STREAM_END) throw std::runtime_error("gzip failed");
  return packed;
}

Layer make_layer(const LayerSpec& spec) {
  std::mt19937_64 random{std::hash<std::string>{}(spec.name)};
  const std::string folder = fmt::format("{:x}", random());
  std::string tar;
  tar.reserve(spec.size + (2 * spec.files + 2) * tar_block);
  if (spec.files == 1) {
    append_file(tar, folder + "/noise", noise(random, spec.size));
    return seal(std::move(tar), Z_NO_COMPRESSION);
  }
  const std::string all = text(random, spec.size);
  const Bytes each = spec.size / spec.files;
  for (int i = 0; i < spec.files; ++i) {
    append_file(tar, fmt::format("{}/{}/{}.txt", folder, i / 50, i),
                std::string_view{all}.substr(i * each, each));
  }
  return seal(std::move(tar), Z_BEST_SPEED);
}

Layer make_busybox_layer() {
  const auto busybox = find_tool("busybox");
  if (!busybox) throw std::runtime_error("a runnable image needs busybox-static");
  std::string tar;
  append_file(tar, "busybox", read_file(*busybox));
  return seal(std::move(tar), Z_NO_COMPRESSION);
}

std::string digest_of(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> sum{};
  SHA256(unsigned_data(bytes), bytes.size(), sum.data());
  return fmt::format("sha256:{:02x}", fmt::join(sum, ""));
}

std::string base64(std::string_view bytes) {
  std::vector<unsigned char> encoded(2 * bytes.size() + 4);
  const int size =
      EVP_EncodeBlock(encoded.data(), unsigned_data(bytes), static_cast<int>(bytes.size()));
  return {encoded.begin(), encoded.begin() + size};
}

}  // namespace pulld::test
