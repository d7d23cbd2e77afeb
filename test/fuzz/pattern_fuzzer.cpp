// A pattern and, on the next line, a name. Globs agree with the textbook algorithm, and a
// pattern's completed form means the same.
#include <vector>

#include "fuzzer.hpp"
#include "pulld/image/pattern.hpp"

using namespace pulld;

namespace {

bool textbook_match(std::string_view glob, std::string_view text) {
  // Whether the glob so far matches the first i characters.
  std::vector<char> matched(text.size() + 1);
  matched[0] = 1;
  for (const char symbol : glob) {
    std::vector<char> next(matched.size());
    for (std::size_t i = 0; i < next.size(); ++i) {
      const bool match = symbol == '*' ? matched[i] != 0 || (i > 0 && next[i - 1] != 0)
                                       : i > 0 && matched[i - 1] != 0 && text[i - 1] == symbol;
      next[i] = static_cast<char>(match);
    }
    matched = std::move(next);
  }
  return matched.back() != 0;
}

}  // namespace

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto [glob, name] = fuzz::split(fuzz::as_text(data, size), '\n');
  if (size <= 200) assert(image::glob_matches(glob, name) == textbook_match(glob, name));

  const auto parsed = image::parse_pattern(glob);
  const auto* pattern = std::get_if<image::Pattern>(&parsed);
  if (pattern == nullptr) return 0;
  assert(std::get<image::Pattern>(image::parse_pattern(pattern->text())) == *pattern);
  if (const auto reference = image::parse_reference(name);
      reference && pattern->matches(*reference)) {
    assert(textbook_match(pattern->registry, reference->registry));
    assert(pattern->may_match(*reference));
  }
  return 0;
}
