#include "splitter.hpp"

#include <utility>

namespace pulld::watch {

void ObjectText::append(std::string_view bytes) {
  full_size_ += bytes.size();
  text_ += bytes.substr(0, limit_ - text_.size());
}

void ObjectText::clear() {
  std::string{}.swap(text_);
  full_size_ = 0;
}

void LineSplitter::feed(std::string_view bytes) {
  for (std::size_t end = bytes.find('\n'); end != bytes.npos; end = bytes.find('\n')) {
    line_.append(bytes.substr(0, end));
    bytes.remove_prefix(end + 1);
    if (line_.full_size() > 0) found_(line_);
    line_.clear();
  }
  line_.append(bytes);
}

void ListSplitter::feed(std::string_view bytes) {
  // The list itself is at depth 1, and its array at 2.
  constexpr int array_depth = 2;
  for (const char& c : bytes) {
    const int change = nesting_change(c);
    const bool was_in_item = in_items_ && depth_ > array_depth;
    depth_ += change;
    if (depth_ < array_depth) in_items_ = false;
    if (!in_items_) {
      envelope_.append({&c, 1});
      in_items_ = change > 0 && depth_ == array_depth && c == '[';
    } else if (was_in_item || depth_ > array_depth) {
      item_.append({&c, 1});
      if (depth_ > array_depth) continue;
      found_(item_);
      item_.clear();
    }
  }
}

int ListSplitter::nesting_change(char c) {
  if (std::exchange(escaped_, false)) return 0;
  if (c == '"') in_string_ = !in_string_;
  if (in_string_) {
    escaped_ = c == '\\';
    return 0;
  }
  if (c == '{' || c == '[') return 1;
  return c == '}' || c == ']' ? -1 : 0;
}

}  // namespace pulld::watch
