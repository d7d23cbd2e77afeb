#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/config/problem.hpp"
#include "pulld/config/yaml.hpp"
#include "spellings.hpp"

namespace pulld::config {

// A node, with where it was written and where to report what is wrong with it. Each reader gives
// nothing for null, and nothing but a problem for a bad value, so `value_or(default)` serves both
// and the rest of the file is still checked.
class Value {
 public:
  Value(const yaml::Node& node, const std::string& file, Problems& problems)
      : node_{&node}, file_{&file}, problems_{&problems}, line_{node.line} {}

  const yaml::Node& node() const { return *node_; }
  bool is_null() const { return node_->kind == yaml::Node::Kind::null; }
  // The key that this value has in its map.
  std::string_view name() const { return name_; }
  // "file:line", or the flag.
  std::string place() const;
  // For a message: the text in quotes, shortened, or "a list" and the like.
  std::string shown() const;

  // A problem at this place, which is not yet reported.
  Problem problem(std::string message) const;
  void reject(std::string message) const;
  // "must be <what>, not <shown>"
  void expect(std::string_view what) const;

  std::optional<std::string> text() const;
  std::optional<bool> boolean(std::string_view expected = "true or false") const;
  std::optional<int> integer(int least) const;
  std::optional<double> number() const;  // At least 0.
  std::optional<Duration> duration() const;

  template <class Enum>
  std::optional<Enum> choice() const {
    const auto index = index_among(spellings<Enum>);
    return index ? std::optional{static_cast<Enum>(*index)} : std::nullopt;
  }

  // The items of a list. Empty ones are reported and left out.
  std::vector<Value> items() const;
  // The entries of a map, duplicates included.
  std::vector<Value> all_entries() const;
  // The entries of a map. Duplicates are reported and left out.
  std::vector<Value> entries() const;

  void reject_as_duplicate_of(const Value& first) const;
  // Suggests the nearest of the known keys.
  void reject_as_unknown(const std::vector<std::string_view>& known) const;

 private:
  // False for null, and for another kind, which it reports.
  bool is(yaml::Node::Kind kind, std::string_view expected) const;
  std::optional<double> any_number(std::string_view expected) const;
  std::optional<std::size_t> index_among(std::span<const char* const> words) const;

  const yaml::Node* node_;
  const std::string* file_;
  Problems* problems_;
  int line_;
  std::string_view name_;
  std::string path_;
};

// A map with fixed keys. Any other key is reported at once.
class Fields {
 public:
  Fields(const Value& map, const std::vector<std::string_view>& known);

  std::optional<Value> operator[](std::string_view key) const;
  // Reports a key that is absent or null.
  std::optional<Value> required(std::string_view key) const;

 private:
  Value map_;
  std::vector<Value> entries_;
};

}  // namespace pulld::config
