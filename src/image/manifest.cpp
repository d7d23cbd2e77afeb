#include "pulld/image/manifest.hpp"

#include <nlohmann/json.hpp>

#include "pulld/base/limits.hpp"
#include "pulld/image/reference.hpp"

namespace pulld::image {
namespace {

// Streams, because a registry chooses the text and a tree would take 30 times its size in memory.
// A handler that returns false ends the parse.
class ManifestReader final : public nlohmann::json_sax<nlohmann::json> {
 public:
  // An index lists its manifests as a manifest lists its layers.
  explicit ManifestReader(std::string_view list) : list_{list} {}

  const std::vector<Layer>& listed() const { return manifest_.layers; }

  std::optional<Manifest> take() {
    if (!has_layers_ || !is_digest(manifest_.config_digest)) return std::nullopt;
    return std::move(manifest_);
  }

  bool start_object(std::size_t /*size*/) override {
    if (depth_ == 2 && in_layers_) layer_ = Layer{.size = -1};
    key_.clear();
    return ++depth_ <= limits::manifest_nesting;
  }
  bool end_object() override { return --depth_ != 2 || !in_layers_ || add_layer(); }

  bool start_array(std::size_t /*size*/) override {
    if (!allows_non_object()) return false;
    if (depth_ == 1 && section_ == list_) in_layers_ = has_layers_ = true;
    key_.clear();
    return ++depth_ <= limits::manifest_nesting;
  }
  bool end_array() override {
    if (--depth_ == 1) in_layers_ = false;
    return true;
  }

  bool key(std::string& name) override {
    if (depth_ == 1 && (name == list_ ? has_layers_ : name == "manifests")) return false;
    (depth_ == 1 ? section_ : key_) = name;
    return true;
  }

  bool string(std::string& text) override {
    if (key_ == "digest" && depth_ == 2 && section_ == "config") manifest_.config_digest = text;
    if (key_ == "digest" && depth_ == 3 && in_layers_) layer_.digest = text;
    return allows_non_object();
  }
  bool number_unsigned(std::uint64_t number) override {
    if (key_ == "size" && depth_ == 3 && in_layers_) {
      if (number > static_cast<std::uint64_t>(limits::image_bytes)) return false;
      layer_.size = static_cast<Bytes>(number);
    }
    return allows_non_object();
  }

  bool null() override { return allows_non_object(); }
  bool boolean(bool /*value*/) override { return allows_non_object(); }
  bool number_integer(std::int64_t /*negative*/) override { return allows_non_object(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return allows_non_object();
  }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  // The manifest itself and each of its layers have to be objects.
  bool allows_non_object() const { return depth_ != 0 && (depth_ != 2 || !in_layers_); }

  bool add_layer() {
    if (layer_.size < 0 || !is_digest(layer_.digest)) return false;
    total_ += layer_.size;
    manifest_.layers.push_back(layer_);
    return total_ <= limits::image_bytes && manifest_.layers.size() <= limits::manifest_layers;
  }

  std::string_view list_;
  Manifest manifest_;
  Layer layer_;
  Bytes total_ = 0;
  std::size_t depth_ = 0;
  std::string section_;  // The current top-level key.
  std::string key_;      // The latest key below it.
  bool in_layers_ = false;
  bool has_layers_ = false;
};

}  // namespace

std::optional<Manifest> parse_manifest(std::string_view json) {
  if (std::ssize(json) > limits::manifest_bytes) return std::nullopt;
  ManifestReader reader{"layers"};
  if (!nlohmann::json::sax_parse(json, &reader)) return std::nullopt;
  return reader.take();
}

std::set<std::string> parse_index(std::string_view json) {
  ManifestReader reader{"manifests"};
  std::set<std::string> digests;
  if (std::ssize(json) <= limits::manifest_bytes && nlohmann::json::sax_parse(json, &reader)) {
    for (const Layer& manifest : reader.listed()) digests.insert(manifest.digest);
  }
  return digests;
}

}  // namespace pulld::image
