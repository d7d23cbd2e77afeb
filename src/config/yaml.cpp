#include "pulld/config/yaml.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <re2/re2.h>
#include <yaml.h>

#include <algorithm>
#include <array>
#include <map>
#include <new>
#include <set>

#include "pulld/base/limits.hpp"
#include "pulld/base/text.hpp"

namespace pulld::config::yaml {
namespace {

using Kind = Node::Kind;

// Ends the parse. It never leaves this file.
struct Failure {
  int line;
  std::string message;
};

struct Event {
  yaml_event_type_t type = YAML_NO_EVENT;
  int line = 0;
  std::string anchor;
  std::string tag;
  std::string text;
  bool plain = false;
};

std::string to_string(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

int line_of(const yaml_mark_t& mark) {
  return static_cast<int>(mark.line) + 1;
}

// libyaml's parser, with events that own their text and errors in plainer words.
class EventSource {
 public:
  explicit EventSource(std::string_view text) : text_{text.empty() ? "" : text} {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc{};
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text_.data()),
                                 text_.size());
    // YAML 1.2 tells UTF-16 by a zero byte in the first character. libyaml needs a byte order mark.
    if (text.size() >= 2 && (text[0] == '\0') != (text[1] == '\0')) {
      yaml_parser_set_encoding(&parser_,
                               text[0] == '\0' ? YAML_UTF16BE_ENCODING : YAML_UTF16LE_ENCODING);
    }
  }
  EventSource(const EventSource&) = delete;
  EventSource& operator=(const EventSource&) = delete;
  ~EventSource() { yaml_parser_delete(&parser_); }

  Event next() {
    yaml_event_t raw;
    if (yaml_parser_parse(&parser_, &raw) == 0) {
      throw parser_.error == YAML_READER_ERROR ? encoding_failure() : syntax_failure();
    }
    Event event{.type = raw.type, .line = line_of(raw.start_mark)};
    const auto copy_properties = [&event](const auto& data) {
      event.anchor = to_string(data.anchor);
      event.tag = to_string(data.tag);
    };
    if (raw.type == YAML_ALIAS_EVENT) event.anchor = to_string(raw.data.alias.anchor);
    if (raw.type == YAML_SEQUENCE_START_EVENT) copy_properties(raw.data.sequence_start);
    if (raw.type == YAML_MAPPING_START_EVENT) copy_properties(raw.data.mapping_start);
    if (raw.type == YAML_SCALAR_EVENT) {
      const auto& scalar = raw.data.scalar;
      copy_properties(scalar);
      event.text.assign(reinterpret_cast<const char*>(scalar.value), scalar.length);
      event.plain = scalar.style == YAML_PLAIN_SCALAR_STYLE;
    }
    yaml_event_delete(&raw);
    return event;
  }

 private:
  Failure encoding_failure() const {
    const auto before = text_.substr(0, parser_.problem_offset);
    return {static_cast<int>(std::count(before.begin(), before.end(), '\n')) + 1,
            fmt::format("{}; save the file as plain text in UTF-8", parser_.problem)};
  }

  Failure syntax_failure() const {
    const int line = line_of(parser_.problem_mark);
    if (parser_.problem == nullptr) return {line, "out of memory"};
    if (parser_.error == YAML_SCANNER_ERROR && *parser_.buffer.pointer == '\t') {
      return {line, "YAML does not allow a tab here; indent with spaces"};
    }
    const std::string_view context = parser_.context == nullptr ? "" : parser_.context;
    if (context == "while scanning an alias") {
      return {line, "a value that starts with * needs quotes"};
    }
    std::string message = fmt::format("not valid YAML or JSON: {}", parser_.problem);
    if (!context.empty()) {
      message += fmt::format(" {} that starts on line {}", context, line_of(parser_.context_mark));
    }
    // No editor shows this cause, and libyaml often reports it on a later line.
    if (text_.find("\u00a0") != std::string_view::npos)
      message += "; the file has a no-break space";
    // The line itself is not quoted, as a kubelet's or a k3s file may hold a token.
    return {line, fmt::format("column {}: {}", parser_.problem_mark.column + 1, message)};
  }

  std::string_view text_;
  yaml_parser_t parser_{};
};

bool spells_null(std::string_view text) {
  return text.empty() || text == "~" || text == "null" || text == "Null" || text == "NULL";
}

// Any other tag changes what the value means, in a way that pulld would ignore.
void check_tag(const Event& event) {
  constexpr std::array harmless{
      "",           YAML_STR_TAG, YAML_INT_TAG, YAML_BOOL_TAG, YAML_NULL_TAG, YAML_FLOAT_TAG,
      YAML_SEQ_TAG, YAML_MAP_TAG};
  if (std::find(harmless.begin(), harmless.end(), event.tag) == harmless.end()) {
    throw Failure{event.line, fmt::format("the YAML tag {:.80} is not supported", event.tag)};
  }
}

// Adds what `source` has and `mapping` lacks, as the merge key << asks.
void inherit(Node& mapping, Node source, int line, std::set<std::string>& present) {
  if (source.kind != Kind::mapping) throw Failure{line, "<< takes a map or a list of maps"};
  // `present` is updated last, so that a key that the source has twice is still reported.
  std::set<std::string> added;
  for (Entry& entry : source.entries) {
    if (present.contains(entry.key)) continue;
    added.insert(entry.key);
    mapping.entries.push_back(std::move(entry));
  }
  present.merge(added);
}

class TreeBuilder {
 public:
  explicit TreeBuilder(std::string_view text) : events_{text} {}

  std::vector<Node> documents() {
    std::vector<Node> documents;
    for (Event event = events_.next(); event.type != YAML_STREAM_END_EVENT;
         event = events_.next()) {
      if (event.type != YAML_DOCUMENT_START_EVENT) continue;
      anchors_.clear();
      Node root = build(events_.next(), 1);
      if (root.kind != Kind::null) documents.push_back(std::move(root));
    }
    return documents;
  }

 private:
  Node build(const Event& event, int depth) {
    if (event.type == YAML_ALIAS_EVENT) return expand(event, depth);
    check_tag(event);
    count_value(event.text.size(), depth, event.line);
    Node node = event.type == YAML_SEQUENCE_START_EVENT  ? sequence(depth)
                : event.type == YAML_MAPPING_START_EVENT ? mapping(depth)
                                                         : scalar(event);
    node.line = event.line;
    // The anchor is recorded only when its node is complete, so no alias can form a cycle.
    if (!event.anchor.empty()) {
      count_copy(node, depth, event.line);
      anchors_[event.anchor] = node;
    }
    return node;
  }

  Node expand(const Event& alias, int depth) {
    const auto anchor = anchors_.find(alias.anchor);
    if (anchor == anchors_.end()) {
      throw Failure{alias.line, fmt::format("the alias *{:.80} has no complete anchor before it; "
                                            "if it is meant as text, put it in quotes",
                                            alias.anchor)};
    }
    count_copy(anchor->second, depth, alias.line);
    return anchor->second;
  }

  static Node scalar(const Event& event) {
    const bool quoted = !event.plain || event.tag == YAML_STR_TAG;
    if (!quoted && spells_null(event.text)) return {};
    return {.kind = Kind::scalar, .text = event.text, .quoted = quoted};
  }

  Node sequence(int depth) {
    Node node{.kind = Kind::sequence};
    for (Event item = events_.next(); item.type != YAML_SEQUENCE_END_EVENT; item = events_.next()) {
      node.items.push_back(build(item, depth + 1));
    }
    return node;
  }

  Node mapping(int depth) {
    Node node{.kind = Kind::mapping};
    std::vector<Entry> merges;
    for (Event start = events_.next(); start.type != YAML_MAPPING_END_EVENT;
         start = events_.next()) {
      const Node key = build(start, depth + 1);
      if (key.kind != Kind::scalar) throw Failure{start.line, "a key has to be text"};
      (key.text == "<<" && !key.quoted ? merges : node.entries)
          .push_back({key.text, start.line, build(events_.next(), depth + 1)});
    }
    if (merges.size() > 1) throw Failure{merges[1].line, "a second <<; write <<: [*one, *other]"};
    if (!merges.empty()) merge(node, std::move(merges.front()));
    return node;
  }

  static void merge(Node& mapping, Entry sources) {
    std::set<std::string> present;
    for (const Entry& entry : mapping.entries) present.insert(entry.key);
    if (sources.value.kind != Kind::sequence) {
      inherit(mapping, std::move(sources.value), sources.line, present);
      return;
    }
    for (Node& item : sources.value.items) inherit(mapping, std::move(item), sources.line, present);
  }

  // Holds the tree to the limits on nesting and memory.
  void count_value(std::size_t text_bytes, int depth, int line) {
    if (depth > limits::config_nesting) {
      throw Failure{line, fmt::format("nested more than {} levels deep", limits::config_nesting)};
    }
    used_bytes_ += sizeof(Entry) + text_bytes;
    if (used_bytes_ > limits::config_tree_bytes) {
      throw Failure{line,
                    fmt::format("too many values: with aliases expanded they take over {} MiB",
                                limits::config_tree_bytes / mebibyte)};
    }
  }

  void count_copy(const Node& node, int depth, int line) {
    count_value(node.text.size(), depth, line);
    for (const Node& item : node.items) count_copy(item, depth + 1, line);
    for (const Entry& entry : node.entries) {
      used_bytes_ += entry.key.size();
      count_copy(entry.value, depth + 1, line);
    }
  }

  EventSource events_;
  std::map<std::string, Node> anchors_;
  std::size_t used_bytes_ = 0;
};

// Whether every YAML reader, version 1.1 included, takes the bare text for a string.
bool is_safe_bare(std::string_view text) {
  static const RE2 word{R"([a-zA-Z/][\w./:@*-]*)"};
  static const RE2 keyword{"(?i)null|true|false|yes|no|on|off|y|n"};
  return RE2::FullMatch(text, word) && !text.ends_with(':') && !RE2::FullMatch(text, keyword);
}

}  // namespace

const Node* Node::find(std::string_view key) const {
  const auto entry = std::find_if(entries.rbegin(), entries.rend(),
                                  [key](const Entry& e) { return e.key == key; });
  return entry == entries.rend() ? nullptr : &entry->value;
}

std::string_view Node::text_of(std::string_view key) const {
  const Node* value = find(key);
  return value == nullptr ? std::string_view{""} : value->text;
}

Parsed parse(std::string_view text, const std::string& file) {
  try {
    if (text.size() > limits::config_bytes) {
      throw Failure{0, fmt::format("over the limit of {} bytes", limits::config_bytes)};
    }
    return {.documents = TreeBuilder{text}.documents()};
  } catch (const Failure& failure) {
    return {.problems = {{.file = file, .line = failure.line, .message = failure.message}}};
  }
}

std::string quote(std::string_view text) {
  if (is_safe_bare(text)) return std::string{text};
  // YAML forbids the code points U+FFFE and U+FFFF, which printable lets through.
  const std::string escaped = absl::StrReplaceAll(
      std::string{text},
      {{"\"", R"(\")"}, {"\\", R"(\\)"}, {"\ufffe", "\\ufffe"}, {"\uffff", "\\uffff"}});
  // The escapes that printable writes are YAML's too.
  return '"' + printable(escaped) + '"';
}

}  // namespace pulld::config::yaml
