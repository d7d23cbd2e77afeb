#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/config/yaml.hpp"
#include "result.hpp"

// JSON and YAML as one kind of tree. A value of an unexpected type reads as an absent one.
namespace pulld::watch {

using Node = config::yaml::Node;

struct Json {
  Node root;            // After a problem, it holds what came before that.
  std::string problem;  // It never quotes the input.
};

// Is asked about each key, as "spec.containers.image". Arrays add nothing to the path.
using KeyFilter = std::function<bool(std::string_view path)>;

// What the filter turns down takes no memory, and counts toward no limit.
Json parse_json(std::string_view text, const KeyFilter& wanted = {});

// With its quotes. Invalid UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);
std::string to_json(const Node& node);

// The first document of a file.
Result<Node> parse_yaml(std::string_view text, const std::string& file);

// The value under this key, or a null node.
const Node& child(const Node& parent, std::string_view key);
std::string text_at(const Node& parent, std::string_view key);
std::vector<std::string> texts_at(const Node& parent, std::string_view key);
bool is_true(const Node& parent, std::string_view key);

std::optional<std::string> decode_base64(std::string_view text);
std::string encode_base64(std::string_view bytes);

Result<std::string> read_config_file(const std::string& path);

}  // namespace pulld::watch
