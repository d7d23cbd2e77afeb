#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "pulld/base/limits.hpp"

// These cut a stream of JSON into objects, so that one at a time is in memory, and a bad one spoils
// no other.
namespace pulld::watch {

// The first bytes of an object, up to a limit.
class ObjectText {
 public:
  explicit ObjectText(std::size_t limit) : limit_{limit} {}

  void append(std::string_view bytes);
  void clear();

  const std::string& text() const { return text_; }
  std::size_t full_size() const { return full_size_; }
  bool is_cut() const { return full_size_ > limit_; }

 private:
  std::size_t limit_;
  std::string text_;
  std::size_t full_size_ = 0;
};

using ObjectHandler = std::function<void(const ObjectText&)>;

// A watch has one event on each line.
class LineSplitter {
 public:
  explicit LineSplitter(ObjectHandler found, std::size_t limit = limits::api_object_bytes)
      : found_{std::move(found)}, line_{limit} {}

  void feed(std::string_view bytes);

 private:
  ObjectHandler found_;
  ObjectText line_;
};

// A list has its objects in the one array at its top level.
class ListSplitter {
 public:
  explicit ListSplitter(ObjectHandler found, std::size_t limit = limits::api_object_bytes)
      : found_{std::move(found)}, item_{limit}, envelope_{limit} {}

  void feed(std::string_view bytes);

  // The list so far, with that array left empty.
  const ObjectText& envelope() const { return envelope_; }

 private:
  // Returns 1 if the character opens an object or array, and -1 if it closes one.
  int nesting_change(char c);

  ObjectHandler found_;
  ObjectText item_;
  ObjectText envelope_;
  std::ptrdiff_t depth_ = 0;
  bool in_items_ = false;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace pulld::watch
