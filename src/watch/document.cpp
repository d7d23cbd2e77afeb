#include "document.hpp"

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <system_error>

#include "pulld/base/files.hpp"
#include "pulld/base/limits.hpp"

namespace pulld::watch {
namespace {

using nlohmann::json;
using Kind = Node::Kind;

// Takes the events of nlohmann's parser, which does not recurse.
class TreeBuilder {
 public:
  TreeBuilder(Json& result, const KeyFilter& wanted) : result_{result}, wanted_{wanted} {}

  bool null() { return add({}); }
  bool boolean(bool value) { return add_bare(value ? "true" : "false"); }
  bool number_integer(json::number_integer_t value) { return add_bare(std::to_string(value)); }
  bool number_unsigned(json::number_unsigned_t value) { return add_bare(std::to_string(value)); }
  bool number_float(json::number_float_t, const std::string& text) { return add_bare(text); }
  bool binary(json::binary_t&) { return false; }
  bool string(const std::string& text) {
    return skipping() || add({.kind = Kind::scalar, .text = text, .quoted = true});
  }

  bool start_object(std::size_t) { return open(Kind::mapping); }
  bool start_array(std::size_t) { return open(Kind::sequence); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(const std::string& name) {
    if (skipped_depth_ > 0) return true;
    path_.resize(open_.back().path_size);
    if (!path_.empty()) path_ += '.';
    path_ += name;
    unwanted_ = wanted_ && !wanted_(path_);
    key_ = name;
    return true;
  }

  bool parse_error(std::size_t position, const std::string&, const json::exception&) {
    return fail(fmt::format("it is not valid JSON, at byte {}", position));
  }

 private:
  struct Container {
    Node* node;
    std::size_t path_size;
  };

  bool skipping() const { return unwanted_ || skipped_depth_ > 0; }

  bool fail(std::string problem) {
    result_.problem = std::move(problem);
    return false;
  }

  bool add_bare(std::string text) { return add({.kind = Kind::scalar, .text = std::move(text)}); }

  bool add(Node node) {
    if (skipping()) return true;
    if (++values_ > limits::json_values) {
      return fail(fmt::format("it has over {} values", limits::json_values));
    }
    if (open_.empty()) {
      last_ = &(result_.root = std::move(node));
    } else if (Node& parent = *open_.back().node; parent.kind == Kind::sequence) {
      last_ = &parent.items.emplace_back(std::move(node));
    } else {
      parent.entries.push_back({.key = key_, .value = std::move(node)});
      last_ = &parent.entries.back().value;
    }
    return true;
  }

  bool open(Kind kind) {
    if (skipping()) {
      ++skipped_depth_;
      return true;
    }
    if (open_.size() == limits::json_nesting) {
      return fail(fmt::format("it is nested over {} levels deep", limits::json_nesting));
    }
    if (!add({.kind = kind})) return false;
    open_.push_back({last_, path_.size()});
    return true;
  }

  bool close() {
    if (skipped_depth_ > 0) {
      --skipped_depth_;
      return true;
    }
    path_.resize(open_.back().path_size);
    open_.pop_back();
    unwanted_ = false;
    return true;
  }

  Json& result_;
  const KeyFilter& wanted_;
  std::vector<Container> open_;
  Node* last_ = nullptr;
  std::string path_;
  std::string key_;
  bool unwanted_ = false;
  std::size_t skipped_depth_ = 0;
  std::size_t values_ = 0;
};

json as_json(const Node& node) {
  json value;
  if (node.kind == Kind::mapping) {
    value = json::object();
    for (const auto& entry : node.entries) value[entry.key] = as_json(entry.value);
  } else if (node.kind == Kind::sequence) {
    value = json::array();
    for (const Node& item : node.items) value.push_back(as_json(item));
  } else if (node.kind == Kind::scalar) {
    if (!node.quoted) value = json::parse(node.text, nullptr, false);
    if (!value.is_number() && !value.is_boolean()) value = node.text;
  }
  return value;
}

std::string dump(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace

Json parse_json(std::string_view text, const KeyFilter& wanted) {
  Json result;
  TreeBuilder builder{result, wanted};
  json::sax_parse(text, &builder);
  return result;
}

std::string json_string(std::string_view text) {
  return dump(text);
}

std::string to_json(const Node& node) {
  return dump(as_json(node));
}

Result<Node> parse_yaml(std::string_view text, const std::string& file) {
  config::yaml::Parsed parsed = config::yaml::parse(text, file);
  // The parser's message can quote the file, which may hold a token.
  if (!parsed.problems.empty()) {
    return Failure{fmt::format("{}:{}: not valid YAML or JSON", file, parsed.problems[0].line)};
  }
  if (parsed.documents.empty()) return Failure{file + " is empty"};
  return std::move(parsed.documents[0]);
}

const Node& child(const Node& parent, std::string_view key) {
  static const Node absent;
  const Node* found = parent.find(key);
  return found != nullptr ? *found : absent;
}

std::string text_at(const Node& parent, std::string_view key) {
  return std::string{parent.text_of(key)};
}

std::vector<std::string> texts_at(const Node& parent, std::string_view key) {
  std::vector<std::string> texts;
  for (const Node& item : child(parent, key).items) texts.push_back(item.text);
  return texts;
}

bool is_true(const Node& parent, std::string_view key) {
  // The kubelet reads YAML 1.1.
  const std::string_view text = parent.text_of(key);
  for (const char* spelling : {"true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON"}) {
    if (text == spelling) return true;
  }
  return false;
}

std::optional<std::string> decode_base64(std::string_view text) {
  std::string bytes;
  if (!absl::Base64Unescape({text.data(), text.size()}, &bytes)) return std::nullopt;
  return bytes;
}

std::string encode_base64(std::string_view bytes) {
  return absl::Base64Escape({bytes.data(), bytes.size()});
}

Result<std::string> read_config_file(const std::string& path) {
  try {
    return read_file(path, limits::config_bytes);
  } catch (const std::system_error& error) {
    return Failure{error.what()};
  }
}

}  // namespace pulld::watch
