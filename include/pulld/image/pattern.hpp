#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "pulld/image/reference.hpp"

namespace pulld::image {

// `*` stands for any run of characters, the empty one included. Takes linear time.
bool glob_matches(std::string_view glob, std::string_view text);

// A reference with wildcards, completed as references are: "nginx" is docker.io/library/nginx.
// Each part is matched by itself, so no `*` reaches from the host into the repository.
struct Pattern {
  std::string registry;
  std::string repository;
  std::string tag;     // Empty: any tag or digest.
  std::string digest;  // Exact. Empty: any.

  // For a rule that grants. The registry has to be spelt as in the pattern, since the runtime
  // picks mirrors and signature policies by that spelling. In the host, only a leading `*` spans
  // dots, and a range of addresses such as 10.0.* matches no domain.
  bool matches(const Reference& reference) const;
  // For a rule that restricts. The registry's other spellings match too, and `*` is any text.
  bool may_match(const Reference& reference) const;
  // The completed form, which parses to an equal pattern.
  std::string text() const;

  bool operator==(const Pattern&) const = default;
};

struct PatternError {
  std::string reason;  // Continues a sentence that starts with the pattern.
};

std::variant<Pattern, PatternError> parse_pattern(std::string_view text);

}  // namespace pulld::image
